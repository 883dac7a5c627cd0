"""The OpenAI Agents SDK's MCP servers. No model is called. MAX_RETRY_ATTEMPTS sets that option."""

import os
from contextlib import asynccontextmanager

import plan
from agents import set_tracing_disabled
from agents.mcp import MCPServerSse, MCPServerStdio, MCPServerStreamableHttp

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
    async with server() as client:

        async def names():
            return [tool.name for tool in await client.list_tools()]

        def call(step, _):
            return client.call_tool(step["tool"], step["arguments"])

        yield names, call


set_tracing_disabled(True)  # Or traces would go to OpenAI.
note = f" with {RETRIES} retries" if RETRIES else ""
plan.follow("openai-agents", ["sse", "stdio", "token", "tool-checks"], connected, note)
