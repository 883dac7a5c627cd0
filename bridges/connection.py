"""Our MCP session with a foreign server. It is opened again if the server lets it expire."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import anyio
import mcp_types as types
from mcp import Client, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from mcpyard.agent.mcp_client import ClientFailure, Transport, connected_over, describe_tools
from mcpyard.bridges.tables import ForeignServerError
from mcpyard.errors import PermanentError, format_path

T = TypeVar("T")
ClientRequest = Callable[[Client], Awaitable[T]]


class ForeignConnection:
    """Sends requests to one server, in whichever session is open."""

    client: Client
    """The client of the latest session."""

    def __init__(self, new_transport: Callable[[], Transport], sessions: AsyncExitStack) -> None:
        self.after_renewal: Callable[[], Awaitable[None]] | None = None
        """Runs in each new session, before the request that met the old one's end is repeated."""
        self._new_transport = new_transport
        self._sessions = sessions
        self._renewing = asyncio.Lock()
        self._last_tool_page: list[Any] = []

    async def connect(self) -> None:
        """Open a session, or raise `ClientFailure`."""
        self.client = await self._sessions.enter_async_context(connected_over(self._mending_transport))

    async def send(self, request: ClientRequest[T]) -> T:
        """Make a request. A server that has lost the session has not run it, so it is safe to repeat."""
        client = self.client
        try:
            return await request(client)
        except SessionNotFoundError:
            await self._replace(client)
        try:
            return await request(self.client)
        except SessionNotFoundError:
            raise ForeignServerError("it lost a new session at once") from None

    async def call_tool(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            return await self.send(lambda client: client.call_tool(tool, arguments))
        except (ValueError, RuntimeError) as error:
            text = f"The server's answer to {tool} was not a result. The call may have run."
            raise MCPError(types.INTERNAL_ERROR, text) from error

    async def tools(self) -> list[dict[str, Any]]:
        """Return every tool as JSON, or raise `PermanentError` for one that no client would take."""
        try:
            return await self.send(describe_tools)
        except ValidationError as error:
            raise PermanentError(self._describe_invalid_tool(error)) from None

    async def check_alive(self) -> None:
        """Raise `ForeignServerError` unless the server still answers. Not every revision has `ping`."""
        try:
            await self.send(lambda client: client.list_tools())
        except (MCPError, ValidationError) as error:
            raise ForeignServerError(f"it no longer lists its tools: {error}") from None

    async def _replace(self, expired: Client) -> None:
        async with self._renewing:
            if self.client is not expired:  # Another request has met the same end.
                return
            try:
                await self.connect()
            except ClientFailure as failure:
                raise ForeignServerError(f"its session expired, and it gave no new one: {failure}") from None
        if self.after_renewal is not None:
            await self.after_renewal()

    def _describe_invalid_tool(self, error: ValidationError) -> str:
        first = error.errors()[0]
        match first["loc"]:
            case ("tools", int(index), *place) if place:
                name = self._last_tool_page[index].get("name")
                what = f"The server's tool {name!r} is not valid MCP, at `{format_path(tuple(place))}`"
            case _:
                what = "The server's list of tools is not valid MCP"
        return f"{what}: {first['msg']}. Correct that in the server."

    @asynccontextmanager
    async def _mending_transport(self) -> AsyncIterator[Any]:
        """Give a transport's streams, with the tools mended before the SDK validates them."""
        to_client, mended = anyio.create_memory_object_stream[SessionMessage | Exception]()

        async def relay(incoming: Any) -> None:
            with to_client:
                async for received in incoming:
                    self._mend_tools(received)
                    await to_client.send(received)

        with to_client, mended:
            async with self._new_transport() as (incoming, outgoing), anyio.create_task_group() as group:
                group.start_soon(relay, incoming)
                yield mended, outgoing
                group.cancel_scope.cancel()

    def _mend_tools(self, received: SessionMessage | Exception) -> None:
        """Give each input schema the `type` that many servers leave out. Arguments are always an object."""
        match received:
            case SessionMessage(message=types.JSONRPCResponse(result={"tools": list(tools)})):
                self._last_tool_page = tools
            case _:
                return

        for tool in tools:
            if not isinstance(tool, dict):
                continue
            schema = tool.get("inputSchema") or {}
            if isinstance(schema, dict):
                tool["inputSchema"] = {"type": "object"} | schema


@asynccontextmanager
async def connection_over(new_transport: Callable[[], Transport]) -> AsyncIterator[ForeignConnection]:
    """Connect to a server of any revision, or raise `ClientFailure`."""
    async with AsyncExitStack() as sessions:
        connection = ForeignConnection(new_transport, sessions)
        await connection.connect()
        yield connection
