"""Kept-alive connections to one HTTP server. Nothing is ever sent twice."""

import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from mcpyard.gateway.wire import ClientConnection, Headers, HttpResponse
from mcpyard.streams import Dial, Endpoint

MAX_IDLE = 256
MAX_SPARES = 16
"""Each environment keeps its spares until the run ends, and each spare may hold a file descriptor."""


class Pool:
    """Sends requests to one server, each on an idle connection or else on a new one.

    With `spares`, it takes connections from that list before it dials, and leaves them there when it closes.
    """

    def __init__(
        self, dial: Dial, host: str = "localhost", spares: list[ClientConnection] | None = None
    ) -> None:
        self._dial = dial
        self._host = host
        self._spares = spares
        self._idle: list[ClientConnection] = []
        self.failure: str | None = None
        """Why a request got no whole response, if that has happened."""

    @asynccontextmanager
    async def request(
        self, method: str, target: str, headers: Headers, body: bytes
    ) -> AsyncIterator[HttpResponse]:
        """Send a request and give its response. Leaving before the body's end closes the connection."""
        connection = await self._take()
        may_reuse = False
        try:
            with self._noting_failure():
                response = await connection.request(method, target, [("host", self._host), *headers], body)
            response.body.around_each_read = self._noting_failure
            # After any other status the server may hang up unannounced, which would lose the next request.
            may_reuse = response.status == 200
            yield response
        finally:
            if may_reuse:
                _keep(connection, self._idle, MAX_IDLE)
            else:
                connection.close()

    async def post_json(
        self, path: str, value: Any, limit: int = 2**28, headers: Sequence[tuple[str, str]] = ()
    ) -> Any:
        """Post a value as JSON, and return the JSON that comes back."""
        all_headers = [("content-type", "application/json"), *headers]
        async with self.request("POST", path, all_headers, json.dumps(value).encode()) as response:
            return json.loads(await response.body.read(limit))

    def close(self) -> None:
        while self._idle:
            connection = self._idle.pop()
            if self._spares is not None:
                _keep(connection, self._spares, MAX_SPARES)
            else:
                connection.close()

    async def _take(self) -> ClientConnection:
        connection = _take_reusable(self._idle)
        if connection is None and self._spares is not None:
            connection = _take_reusable(self._spares)
        if connection is not None:
            return connection

        with self._noting_failure():
            reader, writer = await self._dial()
        return ClientConnection(reader, writer)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """Set `failure` if, within this context, a connection can't be made or breaks."""
        try:
            yield
        except (OSError, EOFError) as error:
            self.failure = str(error) or "the connection was closed"
            raise


def pool_for(endpoint: Endpoint) -> Pool:
    """Return a pool for one episode's requests."""
    return Pool(endpoint.dial, spares=endpoint.spare_connections)


def _take_reusable(idle: list[ClientConnection]) -> ClientConnection | None:
    """Remove and return the newest idle connection that can be used again. Close any newer ones."""
    while idle:
        connection = idle.pop()
        if connection.is_reusable:
            return connection
        connection.close()
    return None


def _keep(connection: ClientConnection, idle: list[ClientConnection], limit: int) -> None:
    """Add a connection to `idle` if it can be used again and there is room. Otherwise close it."""
    if connection.is_reusable and len(idle) < limit:
        idle.append(connection)
    else:
        connection.close()
