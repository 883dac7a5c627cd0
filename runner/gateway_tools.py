"""An episode's tools behind the gateway, for callers in this process."""

import asyncio
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from mcpyard.calls import Reply
from mcpyard.gateway.route import Route
from mcpyard.gateway.server import Gateway
from mcpyard.interfaces import ToolListing

if TYPE_CHECKING:
    from mcpyard.agent.tool_client import ToolClient


class GatewayTools:
    """Calls tools as an MCP client of the gateway, so that rules, faults and the record apply as usual."""

    def __init__(self, gateway: Gateway, route: Route, stack: AsyncExitStack, timeout: float | None) -> None:
        self.route = route
        self.calls = route.recorder.calls
        self.rules = route.rules
        self._gateway = gateway
        self._stack = stack
        self._timeout = timeout
        self._client: ToolClient | None = None
        self._connecting = asyncio.Lock()

    async def listing(self) -> ToolListing:
        client = await self._connected()
        return client.listing

    async def call(self, tool: str, arguments: dict[str, Any]) -> Reply:
        client = await self._connected()
        return await client.call(tool, arguments)

    async def _connected(self) -> "ToolClient":
        # Imported late, because the MCP SDK takes a second to load and most runs need no client here.
        from mcpyard.agent.tool_client import tool_client

        async with self._connecting:
            if self._client is None:
                url = await self._gateway.url(self.route)
                self._client = await self._stack.enter_async_context(tool_client(url, self._timeout))
        return self._client
