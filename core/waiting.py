"""Helpers for waiting: races, timeouts, and things that start once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Generic, TypeVar

from mcpyard.errors import PermanentError

T = TypeVar("T")


async def race(*awaitables: Awaitable[T]) -> T:
    """Return the result of the first to finish, and cancel the rest. In a tie, the earlier one wins."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_all(tasks)
    winner = next(task for task in tasks if task in done)
    return winner.result()


async def cancel_all(tasks: Iterable[asyncio.Future[Any]]) -> None:
    """Cancel tasks and wait until they have ended. Their errors are dropped."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def within(seconds: float, awaitable: Awaitable[T]) -> T:
    """Await with a timeout. Python 3.11's `wait_for` loses a Ctrl-C that comes together with the result."""
    async with asyncio.timeout(seconds):
        return await awaitable


class Shared(Generic[T]):
    """Something that starts once and serves many episodes.

    It is started again if its start failed in a way that may pass, or once its `lost` event is set.
    """

    def __init__(self, start: Callable[[], Awaitable[T]]) -> None:
        self._start = start
        self._starting: asyncio.Future[T] | None = None

    async def get(self) -> T:
        if self._starting is None or _needs_restart(self._starting):
            self._starting = asyncio.ensure_future(self._start())
        if self._starting.done():
            return self._starting.result()
        # Shielded, because other episodes may be waiting for the same start.
        return await asyncio.shield(self._starting)

    def cancel(self) -> None:
        if self._starting is not None:
            self._starting.cancel()


def _needs_restart(starting: asyncio.Future[Any]) -> bool:
    if not starting.done():
        return False
    error = starting.exception()
    if error is not None:
        return not isinstance(error, PermanentError)
    lost = getattr(starting.result(), "lost", None)
    return lost is not None and lost.is_set()
