"""The SDK's MCP client on a sandbox's tunnel: over a process's standard streams, or over HTTP."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
import httpx2
import mcp_types as types
from mcp import Client, MCPError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from mcpyard import __version__
from mcpyard.bridges.tables import MAX_STATE_BYTES, ServerFault, decode
from mcpyard.gateway import wire
from mcpyard.runner.sandboxes.tunnel import Channel
from mcpyard.script import MAX_PAGES
from mcpyard.streams import Dial, Writer

T = TypeVar("T")
Transport = AbstractAsyncContextManager[Any]

logging.getLogger("mcp").addHandler(logging.NullHandler())  # What goes wrong is reported in the result.


@asynccontextmanager
async def in_own_task(manager: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    """The SDK's task groups cancel the task that entered them, and wrap its errors. Give them another."""
    entered: asyncio.Future[T] = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        async with manager as value:
            entered.set_result(value)
            await anyio.sleep_forever()

    holder: asyncio.Future[Any] = asyncio.create_task(hold())
    try:
        await asyncio.wait([entered, holder], return_when=asyncio.FIRST_COMPLETED)
        if not entered.done():
            error = holder.exception()
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise ServerFault(str(error) or type(error).__name__) from error
        yield entered.result()
    finally:
        holder.cancel()
        await asyncio.gather(holder, return_exceptions=True)


@asynccontextmanager
async def connected(transport: Callable[[], Transport]) -> AsyncIterator[Client]:
    """It offers no roots, sampling or elicitation, so an agent can't widen what the server may touch."""

    def client(mode: str) -> AbstractAsyncContextManager[Client]:
        info = types.Implementation(name="mcpyard", version=__version__)
        return in_own_task(
            Client(transport(), mode=mode, client_info=info, validate_tool_results=False, cache=None)
        )

    async with AsyncExitStack() as stack:
        # The handshake comes first, because older servers die of a method that they don't know.
        try:
            opened = await stack.enter_async_context(client("legacy"))
        except ServerFault as fault:
            if not isinstance(fault.__cause__, MCPError):
                raise
            opened = await stack.enter_async_context(client("auto"))
        yield opened


async def list_tools(client: Client) -> dict[str, dict[str, Any]]:
    tools: dict[str, dict[str, Any]] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {t.name: t.model_dump(mode="json", by_alias=True, exclude_none=True) for t in page.tools}
        if not (cursor := page.next_cursor):
            return tools
    raise ServerFault("its list of tools has no last page")


@asynccontextmanager
async def over_stdio(channel: Channel) -> AsyncIterator[Any]:
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with to_client, suppress(ValueError, anyio.BrokenResourceError):
            async for line in channel.reader:
                with suppress(ValueError):  # Many servers log a line or two to their output.
                    message = types.jsonrpc_message_adapter.validate_python(decode(line), by_name=False)
                    await to_client.send(SessionMessage(message))

    async def write() -> None:
        async for each in from_client:
            channel.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    with to_client, incoming, outgoing, from_client:
        async with anyio.create_task_group() as group:
            group.start_soon(read)
            group.start_soon(write)
            yield incoming, outgoing
            group.cancel_scope.cancel()


@asynccontextmanager
async def over_http(dial: Dial, url: str) -> AsyncIterator[Any]:
    if url.rstrip("/").endswith("/sse"):
        async with sse_client(url, httpx_client_factory=lambda *_, **__: http_client(dial)) as streams:
            yield streams
        return
    async with (
        http_client(dial) as http,
        streamable_http_client(
            url,
            http_client=http,
            terminate_on_close=False,
            max_sse_event_size=MAX_STATE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


def http_client(dial: Dial) -> httpx2.AsyncClient:
    """Whatever host a URL or a redirect names, each request goes to the one server that `dial` reaches."""
    return httpx2.AsyncClient(
        transport=_Dialled(dial),
        headers={"accept-encoding": "identity"},
        follow_redirects=True,
        trust_env=False,
    )


class _Dialled(httpx2.AsyncBaseTransport):
    def __init__(self, dial: Dial) -> None:
        self._dial = dial

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        target, body = request.url.raw_path.decode(), await request.aread()
        async with AsyncExitStack() as unless_answered:
            try:
                reader, writer = await self._dial()
                unless_answered.callback(writer.close)
                writer.write(wire.encode_request(request.method, target, request.headers.multi_items(), body))
                head = await wire.read_response(reader)
            except wire.BROKEN as error:
                raise httpx2.ReadError(f"the connection broke: {error}") from error
            unless_answered.pop_all()
        headers = [(name.encode(), value.encode("latin-1")) for name, value in head.headers]
        return httpx2.Response(head.status, headers=headers, stream=_Body(reader, writer, head))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reader: asyncio.StreamReader, writer: Writer, head: wire.Response) -> None:
        self._reader, self._writer, self._head = reader, writer, head

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            if self._head.header("content-type").startswith("text/event-stream"):
                async for piece in wire.stream_body(self._reader, self._head):
                    yield piece
            else:
                yield await wire.read_body(self._reader, self._head, MAX_STATE_BYTES)
        except wire.BROKEN as error:
            raise httpx2.ReadError(str(error) or "the connection broke") from error

    async def aclose(self) -> None:
        self._writer.close()
