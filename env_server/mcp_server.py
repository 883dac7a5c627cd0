"""Serve tools with the official MCP SDK: every revision and both HTTP transports, on one URL."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from mcpyard import __version__
from mcpyard.calls import CALL_HEADER, Reply
from mcpyard.env_server.environment import Environment

_SSE_REVISION = "2024-11-05"

ToolHandler = Callable[[Request | None, str, dict[str, Any]], Awaitable[types.CallToolResult | Reply]]
"""Runs a tool, given the HTTP request, the tool's name and its arguments. Over stdio there is no request."""


def mcp_server(
    name: str,
    tools: Iterable[dict[str, Any]],
    call: ToolHandler,
    *,
    instructions: str | None = None,
    version: str = __version__,
    **handlers: Any,
) -> Server[Any]:
    """Return an SDK server for tools that are given as `tools/list` describes them.

    `handlers` are further `on_...` arguments of the SDK's `Server`, such as `on_read_resource`.
    """
    listing = types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in tools])
    schemas = {tool.name: tool.input_schema for tool in listing.tools}

    async def list_tools(ctx: ServerRequestContext[Any], params: Any) -> types.ListToolsResult:
        return listing

    async def call_tool(
        ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | dict[str, Any]:
        if params.name not in schemas:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
        result = await call(ctx.request, params.name, params.arguments or {})
        if isinstance(result, Reply):
            # The SDK validates a dict for the client's revision. A model would only be dumped again.
            return result.as_result() | {"resultType": "complete"}
        return result

    # On each call the SDK searches the schema for arguments that come as headers too. Few tools have any.
    with_headers = {tool: schema for tool, schema in schemas.items() if "x-mcp-header" in str(schema)}
    server: Server[Any] = Server(
        name,
        version=version,
        instructions=instructions,
        on_list_tools=list_tools,
        get_tool_input_schema=with_headers.get,
        **handlers,
    )
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    return server


def environment_server(environment: Environment, call: ToolHandler) -> Server[Any]:
    """Return an SDK server for all the tools of one of our environments."""
    tools = environment.catalog.tools.values()
    return mcp_server(environment.name, tools, call, instructions=environment.instructions)


def call_number(request: Request | None) -> int | None:
    """Return the gateway's number for the call in a request, if it has one."""
    if request is None or CALL_HEADER not in request.headers:
        return None
    return int(request.headers[CALL_HEADER])


class McpEndpoint:
    """The ASGI app for a path that ends in `/mcp`. It serves while the context `running()` is open.

    State lives in episodes, so there are no MCP sessions. The Host and Origin headers are not checked here:
    whoever listens on a port puts `mcpyard.access.Access` in front.
    """

    def __init__(self, server: Server[Any]) -> None:
        self._server = server
        self._sse_transport = SseServerTransport("/mcp")
        self._manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self.running = self._manager.run

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST" and b"session_id=" in scope["query_string"]:
            await self._sse_transport.handle_post_message(scope, receive, send)
        elif scope["method"] == "GET" and _opens_sse_transport(Request(scope)):
            await self._serve_sse(scope, receive, send)
        else:
            await self._manager.handle_request(scope, receive, send)

    async def _serve_sse(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The transport tells the client to post to `root_path` + "/mcp", which must be this same URL.
        scope = {**scope, "root_path": scope["path"].removesuffix("/mcp")}
        async with self._sse_transport.connect_sse(scope, receive, send) as (read, write):
            await self._server.run(read, write, self._server.create_initialization_options())


def _opens_sse_transport(request: Request) -> bool:
    """Return whether a GET starts the HTTP+SSE transport, which comes before any revision is agreed."""
    wants_events = "text/event-stream" in request.headers.get("accept", "")
    revision = request.headers.get("mcp-protocol-version", _SSE_REVISION)
    return wants_events and revision == _SSE_REVISION
