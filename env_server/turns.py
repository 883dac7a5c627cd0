"""Share the process's one thread fairly between episodes."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

SLICE_SECONDS = 0.1
"""After this much work, an episode lets the others go first. No verdict depends on the number."""
_NAPS = 10
_NAP_SECONDS = 0.001

T = TypeVar("T")


class TurnQueue:
    """Runs one episode's work in the order of its arrival, with breaks for other episodes."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._busy_seconds = 0.0

    async def run(self, work: Callable[[], T]) -> T:
        """Wait for the episode's turn, and return the result of `work`."""
        async with self._lock:
            if self._busy_seconds >= SLICE_SECONDS:
                self._busy_seconds = 0.0
                # Reading and answering a request takes many rounds of the event loop, so one is too few.
                for _ in range(_NAPS):
                    await asyncio.sleep(_NAP_SECONDS)

            began = time.monotonic()
            try:
                return work()
            finally:
                self._busy_seconds += time.monotonic() - began
