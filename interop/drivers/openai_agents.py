"""The OpenAI Agents SDK, through the tools that an agent gets. No model is called.

MAX_RETRY_ATTEMPTS in the environment sets that option.
"""

import json
import os
from contextlib import asynccontextmanager

import plan
from agents import Agent, RunContextWrapper, set_tracing_disabled
from agents.mcp import MCPServerSse, MCPServerStdio, MCPServerStreamableHttp
from agents.tool_context import ToolContext

RETRIES = int(os.environ.get("MAX_RETRY_ATTEMPTS", "0"))


def server():
    if plan.TRANSPORT == "stdio":
        return MCPServerStdio({"command": plan.COMMAND, "args": plan.ARGS})

    params = {"url": plan.URL, "headers": plan.HEADERS}
    if plan.TRANSPORT == "sse":
        return MCPServerSse(params, max_retry_attempts=RETRIES)
    return MCPServerStreamableHttp(params, max_retry_attempts=RETRIES)


@asynccontextmanager
async def connected():
    tools = {}
    async with server() as client:
        # With no failure function, a call that fails raises its error, where a run would tell the model.
        agent = Agent("driver", mcp_servers=[client], mcp_config={"failure_error_function": None})
        results = plan.keep_results(client, "call_tool")

        async def list_tools(_):
            tools.update({tool.name: tool for tool in await agent.get_mcp_tools(RunContextWrapper(None))})
            schemas = {name: tool.params_json_schema for name, tool in tools.items()}
            return {"tools": list(tools), "schemas": schemas}

        async def call(step):
            arguments = json.dumps(step["arguments"])
            context = ToolContext(None, tool_name=step["tool"], tool_call_id="1", tool_arguments=arguments)
            output = await tools[step["tool"]].on_invoke_tool(context, arguments)
            return {"result": plan.as_json(results[step["tool"]]), "model": output}

        yield {"list": list_tools, "call": call}


set_tracing_disabled(True)  # Or traces would go to OpenAI.
note = f" with {RETRIES} retries" if RETRIES else ""
plan.follow("openai-agents", ["sse", "stdio", "token", "tool-checks", "model"], connected, note)
