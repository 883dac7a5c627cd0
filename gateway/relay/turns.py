"""Let one episode have a model's service to itself, to see what happens without the others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class ServiceTurns:
    """A readers-writer lock: many requests `together`, or one episode `alone`."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._in_flight = 0
        self._is_idle = asyncio.Event()
        self._is_idle.set()

    @property
    def is_taken(self) -> bool:
        """Whether a new request would have to wait."""
        return self._lock.locked()

    @asynccontextmanager
    async def together(self) -> AsyncIterator[None]:
        """Make a request beside any others."""
        async with self._lock:
            self._in_flight += 1
            self._is_idle.clear()
        try:
            yield
        finally:
            self._in_flight -= 1
            if self._in_flight == 0:
                self._is_idle.set()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Wait for the requests in flight, and keep new ones out."""
        async with self._lock:
            await self._is_idle.wait()
            yield
