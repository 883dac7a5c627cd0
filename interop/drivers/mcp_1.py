"""The Python SDK, 1.x. It gives one page of tools at a time by design, so the driver follows the cursor."""

from contextlib import asynccontextmanager
from datetime import timedelta

import plan
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client


def transport():
    if plan.TRANSPORT == "stdio":
        return stdio_client(StdioServerParameters(command=plan.COMMAND, args=plan.ARGS))
    if plan.TRANSPORT == "sse":
        return sse_client(plan.URL)
    return streamable_http_client(plan.URL, http_client=create_mcp_http_client(plan.HEADERS))


async def accept(context, params):
    return types.ElicitResult(action="accept", content={})


@asynccontextmanager
async def connected():
    async with transport() as streams, ClientSession(*streams[:2], elicitation_callback=accept) as session:
        await session.initialize()

        async def names():
            page = await session.list_tools()
            tools = list(page.tools)
            while page.nextCursor is not None:
                page = await session.list_tools(params=types.PaginatedRequestParams(cursor=page.nextCursor))
                tools += page.tools
            return [tool.name for tool in tools]

        def call(step, on_progress):
            timeout = timedelta(seconds=step["timeout"]) if "timeout" in step else None
            return session.call_tool(step["tool"], step["arguments"], timeout, on_progress)

        yield names, call


plan.follow("mcp", ["sse", "stdio", "token", "timeout", "progress"], connected)
