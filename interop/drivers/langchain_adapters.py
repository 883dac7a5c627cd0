"""langchain-mcp-adapters, through the LangChain tools that it makes. It opens a session for each call."""

from contextlib import asynccontextmanager

import plan
from langchain_mcp_adapters.client import MultiServerMCPClient


@asynccontextmanager
async def connected():
    server = {"transport": plan.TRANSPORT, "url": plan.URL, "headers": plan.HEADERS}
    if plan.TRANSPORT == "stdio":
        server = {"transport": "stdio", "command": plan.COMMAND, "args": plan.ARGS}
    tools, results = {}, []

    async def keep_result(request, handler):
        """A tool returns LangChain's own blocks. It must still succeed, but the MCP result is reported."""
        results.append(await handler(request))
        return results[-1]

    client = MultiServerMCPClient({"server": server}, tool_interceptors=[keep_result])

    async def names():
        tools.update({tool.name: tool for tool in await client.get_tools()})
        return list(tools)

    async def call(step, _):
        await tools[step["tool"]].ainvoke(step["arguments"])
        return results.pop()

    yield names, call


plan.follow("langchain-mcp-adapters", ["sse", "stdio", "token"], connected)
