"""Share the process's one thread fairly between episodes."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

SLICE_SECONDS = 0.1
"""After this much work, an episode lets the others go first. No verdict depends on the number."""
_NAPS = 10
_NAP_SECONDS = 0.001

T = TypeVar("T")


class TimeSlice:
    """Runs one piece of work after another, with a break for other episodes whenever the slice is used up."""

    def __init__(self) -> None:
        self._busy_seconds = 0.0

    @property
    def is_used_up(self) -> bool:
        return self._busy_seconds >= SLICE_SECONDS

    async def run(self, work: Callable[[], T]) -> T:
        """Take a break if one is due, and return the result of `work`."""
        if self.is_used_up:
            self._busy_seconds = 0.0
            # Reading and answering a request takes many rounds of the event loop, so one is too few.
            for _ in range(_NAPS):
                await asyncio.sleep(_NAP_SECONDS)

        began = time.monotonic()
        try:
            return work()
        finally:
            self._busy_seconds += time.monotonic() - began


class TurnQueue:
    """Runs one episode's work in the order of its arrival, with breaks for other episodes."""

    def __init__(self) -> None:
        self._slice = TimeSlice()
        self._lock = asyncio.Lock()
        self._queued: set[asyncio.Task[Any]] = set()

    async def run(self, work: Callable[[], T]) -> T:
        """Return the result of `work`, in the episode's turn. It runs even if the caller is cancelled."""
        must_wait = self._queued or self._slice.is_used_up
        if not must_wait:
            return await self._slice.run(work)

        task = asyncio.create_task(self._run_in_turn(work))
        self._queued.add(task)
        task.add_done_callback(self._queued.discard)
        return await asyncio.shield(task)

    async def _run_in_turn(self, work: Callable[[], T]) -> T:
        async with self._lock:
            return await self._slice.run(work)
