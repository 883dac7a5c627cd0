"""MCP transports into a sandbox: a process's standard streams, and HTTP on a `Dial`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, NamedTuple

import anyio
import httpcore2
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from mcpyard.bridges.server_messages import read_message, wrap_event_stream
from mcpyard.bridges.tables import MAX_STATE_BYTES
from mcpyard.sandboxing import Pipe
from mcpyard.streams import Dial, Stream

OUTAGE_STATUSES = (401, 408, 429, *range(500, 600))
PROXY_STATUSES = (502, 504)
"""A proxy answers with these when it has no answer from the server, which may still be at work."""
DELETE_SECONDS = 5
"""How long a server has to end a session. No score depends on it."""


class FailedRequest(NamedTuple):
    """A request that failed for a reason that says nothing about the request."""

    reason: str
    may_still_run: bool = False


OutageListener = Callable[[FailedRequest], None]


@asynccontextmanager
async def over_stdio(pipe: Pipe) -> AsyncIterator[Any]:
    """Give the SDK's pair of message streams for a server on the other end of a pipe."""
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        # The reader raises ValueError for a line that is too long, which ends the connection.
        with to_client, suppress(ValueError, anyio.BrokenResourceError):
            async for line in pipe.reader:
                message = read_message(line)
                if message is None:
                    continue  # Many servers log a line or two to stdout.
                await to_client.send(SessionMessage(message))

    async def write() -> None:
        async for sent in from_client:
            line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
            pipe.write(line.encode() + b"\n")

    with to_client, incoming, outgoing, from_client:
        async with anyio.create_task_group() as group:
            group.start_soon(read)
            group.start_soon(write)
            yield incoming, outgoing
            group.cancel_scope.cancel()


@asynccontextmanager
async def over_http(
    dial: Dial, url: str, headers: Mapping[str, str] | None = None, on_outage: OutageListener | None = None
) -> AsyncIterator[Any]:
    """Give the SDK's pair of message streams for a URL. One that ends in /sse has the old transport."""
    http = http_client(dial, headers, on_outage)
    if url.rstrip("/").endswith("/sse"):
        http.event_hooks["response"].append(wrap_event_stream)
        transport = sse_client(
            url,
            httpx_client_factory=lambda *_, **__: http,  # The SDK opens and closes the client.
            max_sse_event_size=None,  # The hook limits each event.
        )
        async with transport as streams:
            yield streams
        return

    async with http:
        transport = streamable_http_client(
            url,
            http_client=http,
            max_sse_event_size=MAX_STATE_BYTES,
            keep_open_on_network_error=True,
        )
        async with transport as streams:
            yield streams


def http_client(
    dial: Dial, headers: Mapping[str, str] | None = None, on_outage: OutageListener | None = None
) -> httpx2.AsyncClient:
    """Return a client whose requests all go to the server that `dial` reaches, whatever host they name."""
    return httpx2.AsyncClient(
        transport=_DialTransport(dial, on_outage),
        headers={**(headers or {}), "accept-encoding": "identity"},
        follow_redirects=True,
        trust_env=False,
    )


class _DialTransport(httpx2.AsyncBaseTransport):
    """Sends each request on a new connection, so that no call is lost to a server's keep-alive timeout."""

    def __init__(self, dial: Dial, on_outage: OutageListener | None) -> None:
        self._dial = dial
        self._on_outage = on_outage

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = httpcore2.URL(scheme=b"http", host=b"localhost", target=request.url.raw_path)
        body = await request.aread()
        sent = httpcore2.Request(request.method, url, headers=request.headers.raw, content=body)

        # Only a POST carries a request. A server may refuse or cut the GET stream at any time.
        on_outage = self._on_outage if request.method == "POST" else None
        with _as_read_error(None):
            async with asyncio.timeout(DELETE_SECONDS if request.method == "DELETE" else None):
                with _as_read_error(on_outage, was_sent=False):
                    dialled = _DialledStream(await self._dial())
                connection = httpcore2.AsyncHTTP11Connection(url.origin, dialled)
                with _as_read_error(on_outage):
                    response = await connection.handle_async_request(sent)  # A failure closes the connection.

        if on_outage is not None and response.status in OUTAGE_STATUSES:
            on_outage(FailedRequest(f"HTTP {response.status}", response.status in PROXY_STATUSES))
        headers = httpx2.Headers(response.headers)
        is_event_stream = headers.get("content-type", "").startswith("text/event-stream")
        max_bytes = None if is_event_stream else MAX_STATE_BYTES  # A stream's reader limits each event.
        stream = _LimitedBody(connection, response, max_bytes, on_outage)
        return httpx2.Response(response.status, headers=headers, stream=stream)


class _DialledStream(httpcore2.AsyncNetworkStream):
    """One of our streams, as httpcore2 reads and writes it. It has no timeouts: callers set their own."""

    def __init__(self, stream: Stream) -> None:
        self._reader, self._writer = stream

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return await self._reader.read(max_bytes)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._writer.write(buffer)

    async def aclose(self) -> None:
        self._writer.close()


class _LimitedBody(httpx2.AsyncByteStream):
    """A response's body, which fails once it is longer than `max_bytes`."""

    def __init__(
        self,
        connection: httpcore2.AsyncHTTP11Connection,
        response: httpcore2.Response,
        max_bytes: int | None,
        on_outage: OutageListener | None,
    ) -> None:
        self._connection = connection
        self._response = response
        self._max_bytes = max_bytes
        self._on_outage = on_outage

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        with _as_read_error(self._on_outage):
            async for piece in self._response.aiter_stream():
                size += len(piece)
                if self._max_bytes is not None and size > self._max_bytes:
                    raise httpx2.ReadError(f"the answer is larger than {self._max_bytes} bytes")
                yield piece

    async def aclose(self) -> None:
        await self._connection.aclose()


@contextmanager
def _as_read_error(on_outage: OutageListener | None, *, was_sent: bool = True) -> Iterator[None]:
    """Raise a broken connection as an error of httpx2's, which is what the SDK catches."""
    try:
        yield
    except (OSError, httpcore2.ProtocolError) as error:
        if on_outage is not None:
            on_outage(FailedRequest(f"the connection broke: {error}", may_still_run=was_sent))
        raise httpx2.ReadError(f"the connection broke: {error}") from error
