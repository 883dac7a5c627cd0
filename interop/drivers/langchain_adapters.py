"""langchain-mcp-adapters, through the LangChain tools that it makes. It opens a session for each call."""

from contextlib import asynccontextmanager

import plan
from langchain_mcp_adapters.client import MultiServerMCPClient


def server():
    if plan.TRANSPORT == "stdio":
        return {"transport": "stdio", "command": plan.COMMAND, "args": plan.ARGS}
    return {"transport": plan.TRANSPORT, "url": plan.URL, "headers": plan.HEADERS}


@asynccontextmanager
async def connected():
    tools = {}
    results = []

    async def keep_result(request, handler):
        """Keep the MCP result for the report, because the LangChain tool returns blocks of its own."""
        result = await handler(request)
        results.append(result)
        return result

    client = MultiServerMCPClient({"server": server()}, tool_interceptors=[keep_result])

    async def names():
        tools.update({tool.name: tool for tool in await client.get_tools()})
        return list(tools)

    async def call(step, _):
        await tools[step["tool"]].ainvoke(step["arguments"])
        return results.pop()

    yield names, call


plan.follow("langchain-mcp-adapters", ["sse", "stdio", "token"], connected)
