"""Run an episode's calls one at a time, so that each has its own effect and they all have one order."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import mcp_types as types
from mcp import MCPError

from mcpyard.calls import Effect
from mcpyard.changes import Change


class SerialCalls:
    """The lock that an episode's calls take in turn, and the effects that they have had."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._unread_effects: list[Effect] = []
        self._steps = 0
        self._is_closed = False

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait until no other call runs. Raise `MCPError` if the episode is over by then."""
        async with self._lock:
            if self._is_closed:
                raise episode_is_over()
            yield

    def record(self, number: int | None, changes: list[Change], bug: str | None = None) -> None:
        """Record the effect of the call that the gateway gave this number, as the next step."""
        self._steps += 1
        self._unread_effects.append(Effect(number, self._steps, changes, bug))

    def take_effects(self) -> list[Effect]:
        """Return the effects that haven't been taken yet."""
        effects = self._unread_effects
        self._unread_effects = []
        return effects

    def close(self) -> None:
        """Refuse every call that hasn't begun."""
        self._is_closed = True

    async def until_idle(self) -> None:
        """Wait until the calls that have begun have ended."""
        async with self._lock:
            pass


def episode_is_over() -> MCPError:
    """Return the error for a call that comes too late."""
    return MCPError(types.INVALID_REQUEST, "The episode is over.")
