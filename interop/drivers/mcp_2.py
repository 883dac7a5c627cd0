"""The Python SDK, 2.x. It gives one page of tools at a time by design, so the driver follows the cursor."""

from contextlib import asynccontextmanager

import plan
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client
from mcp_types import ElicitResult


def transport():
    if plan.TRANSPORT == "stdio":
        return StdioServerParameters(command=plan.COMMAND, args=plan.ARGS)
    if plan.TRANSPORT == "sse":
        return sse_client(plan.URL)
    return streamable_http_client(plan.URL, http_client=create_mcp_http_client(plan.HEADERS))


async def accept(context, params):
    return ElicitResult(action="accept", content={})


@asynccontextmanager
async def connected():
    async with Client(transport(), elicitation_callback=accept) as client:

        async def names():
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor is not None:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
            return [tool.name for tool in tools]

        def call(step, on_progress):
            return client.call_tool(step["tool"], step["arguments"], step.get("timeout"), on_progress)

        yield names, call


plan.follow("mcp", ["sse", "stdio", "token", "timeout", "progress", "tool-checks"], connected)
