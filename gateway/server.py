"""The gateway's front door: it reads requests, checks where they come from, and finds their route."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

from pydantic_core import to_json

from mcpyard import jsonrpc
from mcpyard.access import LOOPBACK, Access
from mcpyard.errors import InputError, Problem
from mcpyard.gateway import wire
from mcpyard.gateway.exchange import Exchange, refuse_unread
from mcpyard.gateway.faults import FaultyExchange
from mcpyard.gateway.route import Route
from mcpyard.gateway.wire import HttpError, Request
from mcpyard.streams import Writer


class Gateway:
    """Serves connections wherever they come from: a loopback port or a sandbox's tunnel."""

    def __init__(self, port: int = 0, hosts: Collection[str] = LOOPBACK) -> None:
        """`port` is for `url`, and 0 takes any. A gateway in its own container needs its name in `hosts`."""
        self._access = Access(hosts, schemes=("http://", "https://"))
        self._routes: dict[str, Route] = {}
        self._wanted_port = port
        self._port: int | None = None
        self._starting = asyncio.Lock()
        self._listeners = AsyncExitStack()

    async def url(self, route: Route) -> str:
        """Return a route's URL on this machine's loopback. The gateway listens there only once asked."""
        async with self._starting:
            if self._port is None:
                self._port = await self._listeners.enter_async_context(self.listening(self._wanted_port))
        return f"http://127.0.0.1:{self._port}{route.path}"

    async def close(self) -> None:
        await self._listeners.aclose()

    @asynccontextmanager
    async def listening(self, port: int = 0, host: str = "127.0.0.1") -> AsyncIterator[int]:
        """Listen on a port of this machine, and give its number."""
        connections: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            connection = asyncio.create_task(self.serve(reader, writer))
            connections.add(connection)
            connection.add_done_callback(connections.discard)

        try:
            server = await asyncio.start_server(accept, host, port, backlog=2048)
        except (OSError, OverflowError) as error:
            problem = Problem(f"Can't listen on port {port}: {error}.", "Choose another with --port.")
            raise InputError(problem) from None
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            server.close()
            for connection in connections:
                connection.cancel()
            await asyncio.gather(*connections, return_exceptions=True)

    @asynccontextmanager
    async def opened(self, route: Route) -> AsyncIterator[Route]:
        self._routes[route.path] = route
        try:
            yield route
        finally:
            del self._routes[route.path]
            await route.close()

    @contextmanager
    def also_at(self, path: str, route: Route) -> Iterator[None]:
        """A second way to an open route, for an agent that can't be given a new URL for each episode."""
        self._routes[path] = route
        try:
            yield
        finally:
            del self._routes[path]

    async def serve(self, reader: asyncio.StreamReader, writer: Writer, only: Route | None = None) -> None:
        """Answer a connection's requests in turn. With `only`, no other episode exists for it."""
        exchange = None
        try:
            # Reading goes on during an exchange, which is how we notice that the client has gone.
            while first_byte := await reader.read(1):
                if exchange and not exchange.task.done():
                    await asyncio.wait([exchange.task])
                route, request = await self._receive(first_byte, reader, writer, only)
                exchange = (FaultyExchange if route.rules.faults else Exchange)(route, request, writer)
        except HttpError as error:
            body = to_json({"jsonrpc": "2.0", "id": None, **jsonrpc.error(-32600, str(error))})
            writer.write(
                wire.encode_response(error.status, [("content-type", "application/json")], body, last=True)
            )
            await _linger(reader)
        except wire.BROKEN:
            pass
        finally:
            if exchange and not exchange.task.done():
                exchange.client_left()
            writer.close()

    async def _receive(
        self, first_byte: bytes, reader: asyncio.StreamReader, writer: Writer, only: Route | None
    ) -> tuple[Route, Request]:
        try:
            async with asyncio.timeout(wire.ARRIVAL_SECONDS):
                request = await wire.read_request(reader, first_byte)
                route = self._find(request, only)
                if request.header("expect").lower() == "100-continue":
                    writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                try:
                    request.body = await wire.read_body(reader, request, route.rules.limits.request_bytes)
                except HttpError as error:
                    refuse_unread(route, str(error))
                    raise
        except TimeoutError:
            raise HttpError(
                408, f"The request took more than {wire.ARRIVAL_SECONDS:g} seconds to arrive."
            ) from None
        if route.closed:
            raise HttpError(404, "No such episode.")
        return route, request

    def _find(self, request: Request, only: Route | None) -> Route:
        if refusal := self._access.refusal(request.header):
            raise HttpError(*refusal)
        route = self._routes.get(request.path)
        if route is None or only not in (None, route):
            raise HttpError(404, "No such episode.")
        return route


async def _linger(reader: asyncio.StreamReader) -> None:
    """Closing on a client that is still sending resets the connection before it has read our answer."""
    with suppress(OSError):
        async with asyncio.timeout(2):
            while await reader.read(2**16):
                pass
