"""langchain-mcp-adapters, through the LangChain tools that it makes. It opens a session for each call."""

from contextlib import asynccontextmanager

import plan
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_mcp_adapters.client import MultiServerMCPClient


def server():
    if plan.TRANSPORT == "stdio":
        return {"transport": "stdio", "command": plan.COMMAND, "args": plan.ARGS}
    return {"transport": plan.TRANSPORT, "url": plan.URL, "headers": plan.HEADERS}


@asynccontextmanager
async def connected():
    tools = {}
    results = {}

    async def keep_result(request, handler):
        """Keep the MCP result for the report, because the LangChain tool returns blocks of its own."""
        results[request.name] = await handler(request)
        return results[request.name]

    client = MultiServerMCPClient({"server": server()}, tool_interceptors=[keep_result])

    async def list_tools(_):
        tools.update({tool.name: tool for tool in await client.get_tools()})
        schemas = {name: convert_to_openai_function(tool)["parameters"] for name, tool in tools.items()}
        return {"tools": list(tools), "schemas": schemas}

    async def call(step):
        tool_call = {"type": "tool_call", "id": "1", "name": step["tool"], "args": step["arguments"]}
        message = await tools[step["tool"]].ainvoke(tool_call)
        return {"result": plan.as_json(results[step["tool"]]), "model": message.content}

    yield {"list": list_tools, "call": call}


plan.follow("langchain-mcp-adapters", ["sse", "stdio", "token", "model"], connected)
