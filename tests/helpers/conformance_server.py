"""A server that streams, reports progress and asks for input, to compare with itself through the gateway.

It has some of the tools that the official conformance suite looks for, and prints its port.
"""

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import Server
from mcp.server.transport_security import TransportSecuritySettings

from mcpyard import asgi_server

NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def text(words, **more):
    return types.CallToolResult(content=[types.TextContent(text=words)], **more)


async def simple_text(ctx, params):
    return text("Hello.")


async def error_handling(ctx, params):
    return text("It failed.", is_error=True)


async def tool_with_progress(ctx, params):
    for done in (0, 50, 100):
        await ctx.session.report_progress(done, 100)
        await anyio.sleep(0.05)
    return text("Done.")


async def elicitation(ctx, params):
    answer = await ctx.session.elicit_form("Who are you?", NAME, related_request_id=ctx.request_id)
    return text(f"The user answered: {answer.action}")


async def input_required_result_elicitation(ctx, params):
    if params.input_responses:
        return text("Hello again.")
    question = types.ElicitRequestFormParams(message="Who are you?", requested_schema=NAME)
    return types.InputRequiredResult(input_requests={"user_name": types.ElicitRequest(params=question)})


TOOLS = {
    f"test_{tool.__name__}": tool
    for tool in (
        simple_text,
        error_handling,
        tool_with_progress,
        elicitation,
        input_required_result_elicitation,
    )
}


async def list_tools(ctx, params):
    schema = {"type": "object"}
    return types.ListToolsResult(
        tools=[types.Tool(name=n, description=n, input_schema=schema) for n in TOOLS]
    )


async def call_tool(ctx, params):
    if params.name not in TOOLS:
        raise MCPError(types.INVALID_PARAMS, "Unknown tool.")
    return await TOOLS[params.name](ctx, params)


listener = asgi_server.listen("127.0.0.1", 0)
print(listener.getsockname()[1], flush=True)

# The SDK's usual hosts, and the plain "localhost" that the gateway sends.
security = TransportSecuritySettings(
    allowed_hosts=["127.0.0.1:*", "localhost:*", "localhost"],
    allowed_origins=["http://127.0.0.1:*", "http://localhost:*"],
)
server = Server("fixture", version="1", on_list_tools=list_tools, on_call_tool=call_tool)
app = server.streamable_http_app(transport_security=security)
asgi_server.serve_forever(app, listener, log_level="critical", timeout_keep_alive=10**6)
