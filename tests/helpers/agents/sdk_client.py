"""Do the demo task with whichever mcp is installed: sdk_client.py http|sse URL, or stdio COMMAND..."""

import asyncio
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client


def connect(transport, target, *arguments):
    if transport == "stdio":
        return stdio_client(StdioServerParameters(command=target, args=list(arguments)))
    if transport == "sse":
        return sse_client(target)
    return streamable_http_client(target)


async def main():
    async with connect(*sys.argv[1:]) as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()
        assert "items_add_item" in [tool.name for tool in (await session.list_tools()).tools]
        await session.call_tool("items_add_item", {"item": "vercel-review-complete"})
        print((await session.call_tool("list_items", {})).content[0].text)


asyncio.run(main())
