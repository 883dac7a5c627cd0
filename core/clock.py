"""The clock against which an agent's time limit is held."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

TICK_SECONDS = 0.25
LONGEST_STEP_SECONDS = 2 * TICK_SECONDS
"""A longer gap between two ticks means that this process was suspended or busy, and so served nobody."""


def _never() -> bool:
    return False


class AgentClock:
    """Counts the time that is the agent's own, and none that it spends waiting for us.

    It runs only while someone waits in `run_out`. It stands still while it is `paused`, unless it is
    `charged` too.
    """

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._last_step = now()
        self._used = 0.0
        self._watchers = 0
        self._pauses = 0
        self._charges = 0
        self._measure_cpu_wait: Callable[[], Awaitable[float]] | None = None
        self._excused = 0.0
        self._is_held_up: Callable[[], bool] = _never

    @property
    def used(self) -> float:
        """The seconds counted so far."""
        self._step()
        return self._used

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock while the agent waits for us."""
        self._step()
        self._pauses += 1
        try:
            yield
        finally:
            self._step()
            self._pauses -= 1

    @contextmanager
    def charged(self) -> Iterator[None]:
        """Run the clock in spite of any pause, for a wait that is part of the task, such as a delay."""
        self._step()
        self._charges += 1
        try:
            yield
        finally:
            self._step()
            self._charges -= 1

    def pause_while(self, is_held_up: Callable[[], bool]) -> None:
        """Stop the clock whenever a function says that a sandbox's service keeps the agent waiting."""
        self._is_held_up = is_held_up

    def refund(self, seconds: float) -> None:
        """Take back time that has turned out not to be the agent's."""
        self._used = max(self.used - seconds, 0.0)

    def excuse(self, measure_cpu_wait: Callable[[], Awaitable[float]]) -> None:
        """Before time runs out, refund the agent's waits for a CPU. The function returns their total."""
        self._measure_cpu_wait = measure_cpu_wait

    async def run_out(self, limit: float) -> None:
        """Return once the agent has used `limit` seconds."""
        self._step()
        self._watchers += 1
        try:
            while self.used < limit or await self._regains_time(limit):
                await asyncio.sleep(TICK_SECONDS)
        finally:
            self._step()
            self._watchers -= 1

    async def _regains_time(self, limit: float) -> bool:
        """Refund new waits for a CPU, and return whether that leaves the agent some time."""
        if self._measure_cpu_wait is None:
            return False
        waited = await self._measure_cpu_wait()
        if waited > self._excused + TICK_SECONDS:
            self.refund(waited - self._excused)
            self._excused = waited
            return True
        return self.used < limit

    def _step(self) -> None:
        """Count the time since the last step, if the clock was running."""
        now = self._now()
        is_paused = self._pauses > 0 or self._is_held_up()
        is_running = self._watchers > 0 and (self._charges > 0 or not is_paused)
        if is_running:
            self._used += min(now - self._last_step, LONGEST_STEP_SECONDS)
        self._last_step = now


@asynccontextmanager
async def awake_timeout(seconds: float, is_held_up: Callable[[], bool] = _never) -> AsyncIterator[None]:
    """Act as `asyncio.timeout` does, but count no time in which this process is suspended or held up."""

    async def expire(timeout: asyncio.Timeout) -> None:
        clock = AgentClock()
        clock.pause_while(is_held_up)
        await clock.run_out(seconds)
        timeout.reschedule(asyncio.get_running_loop().time())

    async with asyncio.timeout(None) as timeout:
        expiring = asyncio.create_task(expire(timeout))
        try:
            yield
        finally:
            expiring.cancel()
