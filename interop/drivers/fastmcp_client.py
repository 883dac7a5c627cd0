"""FastMCP's client."""

from contextlib import asynccontextmanager

import plan
from fastmcp import Client
from fastmcp.client.transports import SSETransport, StdioTransport, StreamableHttpTransport


def transport():
    if plan.TRANSPORT == "stdio":
        return StdioTransport(plan.COMMAND, plan.ARGS, keep_alive=False)
    if plan.TRANSPORT == "sse":
        return SSETransport(plan.URL, plan.HEADERS)
    return StreamableHttpTransport(plan.URL, plan.HEADERS)


async def accept(*_):
    await plan.let_user_think()
    return {}


async def sample(*_):
    return "Yes."


async def list_line(key, request):
    return {"result": {key: [plan.as_json(item) for item in await request]}}


@asynccontextmanager
async def connected():
    async with Client(
        transport(),
        elicitation_handler=accept,
        sampling_handler=sample,
        roots=[plan.ROOT],
        message_handler=plan.note_message,
    ) as client:

        async def list_tools(_):
            return {"tools": [tool.name for tool in await client.list_tools()]}

        def call(step):
            on_progress = plan.progress_callback(step)
            request = client.call_tool_mcp(step["tool"], step["arguments"], on_progress, step.get("timeout"))
            return plan.result_line(request)

        yield {
            "list": list_tools,
            "call": call,
            "resources/list": lambda _: list_line("resources", client.list_resources()),
            "resources/templates/list": lambda _: list_line(
                "resourceTemplates", client.list_resource_templates()
            ),
            "resources/read": lambda step: plan.result_line(client.read_resource_mcp(step["uri"])),
            "prompts/list": lambda _: list_line("prompts", client.list_prompts()),
            "prompts/get": lambda step: plan.result_line(client.get_prompt(step["name"], step["arguments"])),
        }


CAN = "sse stdio token timeout progress tool-checks notifications slow-user resources prompts"
plan.follow("fastmcp", CAN.split(), connected)
