"""Pydantic AI's MCPToolset, as an agent uses it. No model is called."""

from contextlib import asynccontextmanager

import plan
from fastmcp.client.transports import SSETransport, StdioTransport
from pydantic_ai import ModelRetry, RunContext, RunUsage, ToolReturn
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.test import TestModel
from pydantic_core import to_jsonable_python


async def accept(*_):
    await plan.let_user_think()
    return {}


def new_toolset():
    if plan.TRANSPORT == "stdio":
        return MCPToolset(StdioTransport(plan.COMMAND, plan.ARGS, keep_alive=False))
    if plan.TRANSPORT == "sse":
        return MCPToolset(SSETransport(plan.URL))
    return MCPToolset(plan.URL, headers=plan.HEADERS or None, elicitation_handler=accept, roots=[plan.ROOT])


@asynccontextmanager
async def connected():
    tools = {}
    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    async with new_toolset() as toolset:
        results = plan.keep_results(toolset.client, "call_tool_mcp")

        async def list_tools(_):
            tools.update(await toolset.get_tools(context))
            schemas = {name: tool.tool_def.parameters_json_schema for name, tool in tools.items()}
            return {"tools": list(tools), "schemas": schemas}

        async def call(step):
            name = step["tool"]
            try:
                output = await toolset.call_tool(name, step["arguments"], context, tools[name])
            except ModelRetry as retry:
                return {"error": retry.message, "model": retry.message}

            if isinstance(output, ToolReturn):
                output = [output.return_value, output.content]
            return {"result": plan.as_json(results[name]), "model": to_jsonable_python(output)}

        yield {"list": list_tools, "call": call}


plan.follow("pydantic-ai-slim", ["sse", "stdio", "token", "tool-checks", "slow-user", "model"], connected)
