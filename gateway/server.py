"""The gateway's HTTP server, which reads requests, checks where they come from, and finds their route."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)

from mcpyard import jsonrpc, relaying
from mcpyard.access import LOOPBACK, Access
from mcpyard.errors import InputError, Problem
from mcpyard.gateway import wire
from mcpyard.gateway.conversation import ConversationExchange
from mcpyard.gateway.exchange import Exchange, error_response
from mcpyard.gateway.faults import FaultyExchange
from mcpyard.gateway.model_exchange import ModelExchange
from mcpyard.gateway.route import Route
from mcpyard.gateway.wire import HttpError, HttpRequest, RequestReader
from mcpyard.streams import Writer

LINGER_SECONDS = 2.0


class Gateway:
    """Serves connections wherever they come from: a loopback port or a sandbox's tunnel."""

    def __init__(self, port: int = 0, hosts: Collection[str] = LOOPBACK) -> None:
        """Make a gateway whose `url` will listen on `port`, or on any if that is 0.

        `hosts` are the names that a Host header may hold. A gateway in its own container needs its name.
        """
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
        """Serve a route at its path. Leaving the context closes the route."""
        self._routes[route.path] = route
        try:
            yield route
        finally:
            del self._routes[route.path]
            await route.close()

    @contextmanager
    def also_at(self, path: str, route: Route) -> Iterator[None]:
        """Serve an open route at a second path, for an agent that can't get a new URL for each episode."""
        self._routes[path] = route
        try:
            yield
        finally:
            del self._routes[path]

    async def serve(self, reader: asyncio.StreamReader, writer: Writer, only: Route | None = None) -> None:
        """Answer a connection's requests in turn. With `only`, no other episode exists for it."""
        requests = RequestReader(reader)
        exchange: Exchange | ModelExchange | None = None
        try:
            # Reading goes on during an exchange, which is how we notice that the client has gone.
            while await requests.wait_for_request():
                if exchange is not None and not exchange.task.done():
                    await asyncio.wait([exchange.task])

                route, request = await self._receive(requests, writer, only)
                exchange = _start_exchange(route, request, writer)
        except HttpError as error:
            writer.write(error_response(error.status, jsonrpc.INVALID_REQUEST, str(error), last=True))
            await _discard_input(reader)
        except (OSError, EOFError):
            pass
        finally:
            if exchange is not None and not exchange.task.done():
                exchange.client_left()
            writer.close()

    async def _receive(
        self, requests: RequestReader, writer: Writer, only: Route | None
    ) -> tuple[Route, HttpRequest]:
        """Read a whole request, and return it with its route. Raise `HttpError` to refuse it."""
        try:
            async with _arrival_timeout(requests):
                head = await requests.read_head()
                route = self._find_route(head, only)
                request = await _read_body(requests, head, route, writer)
        except TimeoutError:
            reason = f"The request took more than {wire.ARRIVAL_SECONDS:g} seconds to arrive."
            raise HttpError(408, reason) from None

        if route.closed:
            raise HttpError(404, "No such episode.")
        return route, request

    def _find_route(self, request: HttpRequest, only: Route | None) -> Route:
        """Return the route that a request names, if its sender may use that route."""
        if refusal := self._access.refusal(request.header):
            raise HttpError(*refusal)

        route = self._routes.get(request.path) or self._relaying_route(request)
        is_another_episode = only is not None and route is not only
        if route is None or is_another_episode:
            raise HttpError(404, "No such episode.")
        return route

    def _relaying_route(self, request: HttpRequest) -> Route | None:
        """Return the route whose model relay a request is for. The path starts with the episode's token."""
        token = request.path.split("/")[1]
        route = self._routes.get(f"/{token}/mcp")
        if route is not None and route.is_for_relay(request):
            return route
        return None


def _arrival_timeout(requests: RequestReader) -> AbstractAsyncContextManager[object]:
    """Return the time limit on reading a request. Most arrive in one piece, and need no timer."""
    if requests.has_whole_request:
        return nullcontext()
    return asyncio.timeout(wire.ARRIVAL_SECONDS)


def _start_exchange(route: Route, request: HttpRequest, writer: Writer) -> Exchange | ModelExchange:
    if route.is_for_relay(request):
        return ModelExchange(route, request, writer)
    if route.conversation is not None:
        return ConversationExchange(route, request, writer)
    if route.rules.faults:
        return FaultyExchange(route, request, writer)
    return Exchange(route, request, writer)


async def _read_body(requests: RequestReader, head: HttpRequest, route: Route, writer: Writer) -> HttpRequest:
    """Return the request with its body. A body that is too large or malformed counts as a refused call."""
    if head.header("expect").lower() == "100-continue":
        writer.write(wire.CONTINUE)
    if route.is_for_relay(head):
        return await requests.read_body(head, relaying.MAX_BODY_BYTES)

    try:
        return await requests.read_body(head, route.rules.limits.request_bytes)
    except HttpError as error:
        route.refuse_unreadable(str(error))
        raise


async def _discard_input(reader: asyncio.StreamReader) -> None:
    """Read what a refused client is still sending. Closing now would reset it before it has our answer."""
    with suppress(OSError):  # TimeoutError is one.
        async with asyncio.timeout(LINGER_SECONDS):
            while await reader.read(2**16):
                pass
