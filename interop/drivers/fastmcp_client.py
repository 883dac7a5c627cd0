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
    return {}


@asynccontextmanager
async def connected():
    async with Client(transport(), elicitation_handler=accept) as client:

        async def names():
            return [tool.name for tool in await client.list_tools()]

        def call(step, on_progress):
            return client.call_tool_mcp(step["tool"], step["arguments"], on_progress, step.get("timeout"))

        yield names, call


plan.follow("fastmcp", ["sse", "stdio", "token", "timeout", "progress", "tool-checks"], connected)
