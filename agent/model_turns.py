"""Let one episode have a model's service to itself, to see what happens without the others."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class ServiceTurns:
    """A readers-writer lock: many requests `together`, or one episode `alone`."""

    def __init__(self) -> None:
        self._door = asyncio.Lock()
        self._empty = asyncio.Event()
        self._empty.set()
        self._inside = 0
        self._entered = 0

    @asynccontextmanager
    async def together(self) -> AsyncIterator[Callable[[], bool]]:
        """Make a request beside any others. Give a function that says whether it overlapped one."""
        async with self._door:
            self._inside += 1
            self._entered += 1
            self._empty.clear()
        others_were_inside = self._inside > 1
        entered_before = self._entered
        try:
            yield lambda: others_were_inside or self._entered > entered_before
        finally:
            self._inside -= 1
            if self._inside == 0:
                self._empty.set()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Wait for the requests in flight, and keep new ones out."""
        async with self._door:
            await self._empty.wait()
            yield
