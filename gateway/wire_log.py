"""The wire log: each HTTP request as it came, and the first bytes of what the client got back."""

import asyncio
import time
from functools import cached_property

from mcpyard.gateway.messages import parse_message
from mcpyard.gateway.wire import HttpRequest
from mcpyard.jsonrpc import Json
from mcpyard.streams import Writer

MAX_ENTRIES = 1000
KEPT_BYTES = 2048


class WireEntry:
    """One logged exchange. It is a `Writer` that passes the response on to the client and keeps its start."""

    def __init__(self, request: HttpRequest, client: Writer) -> None:
        self.request = request
        self.at = time.monotonic()
        self.sent = b""
        self.cut = False
        """Whether the gateway closed the connection before it had sent anything."""
        self._client = client

    @cached_property
    def message(self) -> Json:
        """The request's JSON-RPC message. It is empty if there is none."""
        return parse_message(self.request.body)

    def write(self, data: bytes, /) -> None:
        self.sent += data[: KEPT_BYTES - len(self.sent)]
        self._client.write(data)

    async def drain(self) -> None:
        await self._client.drain()

    def close(self) -> None:
        self.cut = not self.sent and not self._client.is_closing()
        self._client.close()

    def is_closing(self) -> bool:
        return self._client.is_closing()


class WireLog:
    """The first exchanges on a route. Get one from `Route.start_wire_log`."""

    def __init__(self) -> None:
        self.entries: list[WireEntry] = []
        self.begun = asyncio.Event()
        """Set by the first request."""

    def tap(self, request: HttpRequest, client: Writer) -> Writer:
        """Log a request, and return the writer for its response."""
        self.begun.set()
        if len(self.entries) == MAX_ENTRIES:
            return client

        entry = WireEntry(request, client)
        self.entries.append(entry)
        return entry
