"""Kept-alive connections to one HTTP server. Nothing is ever sent twice."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from mcpyard.gateway.wire import ClientConnection, Headers, HttpResponse
from mcpyard.streams import Dial

MAX_IDLE = 256


class Pool:
    """Sends requests to one server, each on an idle connection or else on a new one."""

    def __init__(self, dial: Dial, host: str = "localhost") -> None:
        self._dial = dial
        self._host = host
        self._idle: list[ClientConnection] = []

    @asynccontextmanager
    async def request(
        self, method: str, target: str, headers: Headers, body: bytes
    ) -> AsyncIterator[HttpResponse]:
        """Send a request and give its response. Leaving before the body's end closes the connection."""
        connection = await self._take()
        try:
            yield await connection.request(method, target, [("host", self._host), *headers], body)
        finally:
            self._give_back(connection)

    async def post_json(
        self, path: str, value: Any, limit: int = 2**28, headers: Sequence[tuple[str, str]] = ()
    ) -> Any:
        """Post a value as JSON, and return the JSON that comes back."""
        all_headers = [("content-type", "application/json"), *headers]
        async with self.request("POST", path, all_headers, json.dumps(value).encode()) as response:
            return json.loads(await response.body.read(limit))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _take(self) -> ClientConnection:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_reusable:
                return connection
            connection.close()

        reader, writer = await self._dial()
        return ClientConnection(reader, writer)

    def _give_back(self, connection: ClientConnection) -> None:
        if connection.is_reusable and len(self._idle) < MAX_IDLE:
            self._idle.append(connection)
        else:
            connection.close()
