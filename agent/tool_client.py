"""An MCP client that any task can call through, and whose calls never raise."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from mcp import Client, MCPError

from mcpyard.agent.mcp_client import (
    ClientFailure,
    call_tool,
    connected,
    describe_tools,
    in_own_task,
)
from mcpyard.calls import Reply
from mcpyard.errors import YardError
from mcpyard.interfaces import ToolListing


@dataclass(frozen=True)
class ToolClient:
    """A connected client, and the tools that its server listed."""

    client: Client
    listing: ToolListing

    async def call(self, tool: str, arguments: dict[str, Any]) -> Reply:
        try:
            return await call_tool(self.client, tool, arguments)
        except (RuntimeError, ValueError) as error:  # The SDK can't send the arguments, or read the result.
            return Reply(str(error), outcome="protocol_error")


@asynccontextmanager
async def tool_client(url: str, timeout: float | None = None) -> AsyncIterator[ToolClient]:
    """Connect to an episode's URL and list its tools, or raise `YardError`."""
    async with AsyncExitStack() as stack:
        try:
            connection = connected(url, "mcpyard", timeout=timeout)
            client = await stack.enter_async_context(in_own_task(connection))
            tools = await describe_tools(client)
        except (ClientFailure, MCPError) as error:
            raise YardError(f"The environment can't be reached: {error}") from error
        yield ToolClient(client, ToolListing(client.instructions, tools))
