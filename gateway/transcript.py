"""The wire record: each request as it came, and the first bytes of what the client got back."""

import asyncio
import time
from functools import cached_property
from typing import Any

from pydantic_core import from_json

from mcpyard.gateway.wire import Request
from mcpyard.streams import Writer

MAX_ENTRIES = 1000
KEPT_BYTES = 2048


class Entry:
    """Stands between an exchange and its client's connection."""

    def __init__(self, request: Request, client: Writer) -> None:
        self.request, self._client = request, client
        self.at = time.monotonic()
        self.sent = b""
        self.cut = False

    @cached_property
    def message(self) -> dict[str, Any]:
        """The request's JSON-RPC message. It is empty if there is none."""
        try:
            body = from_json(self.request.body)
        except ValueError:
            return {}
        return body if isinstance(body, dict) else {}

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


class Transcript:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.begun = asyncio.Event()

    def tap(self, request: Request, client: Writer) -> Writer:
        self.begun.set()
        if len(self.entries) == MAX_ENTRIES:
            return client
        self.entries.append(entry := Entry(request, client))
        return entry
