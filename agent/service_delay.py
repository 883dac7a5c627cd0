"""Measure how long a sandbox's service keeps someone else's program waiting.

We stop the agent's clock for such a wait, but we can't stop the timeouts inside its program.
"""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mcpyard.clock import AgentClock

HARMLESS_SECONDS = 2.0
"""The delay that a program must bear, as it would on any network."""


class ServiceDelay:
    """Adds up the time in which a function says that the service is holding things up."""

    def __init__(self, is_held_up: Callable[[], bool]) -> None:
        self._clock = AgentClock()
        self._clock.pause_while(lambda: not is_held_up())

    @property
    def is_long(self) -> bool:
        """Whether the program may have given up on a request because of it."""
        return self._clock.used > HARMLESS_SECONDS

    @contextmanager
    def measuring(self) -> Iterator[None]:
        ticking = asyncio.create_task(self._clock.run_out(math.inf))
        try:
            yield
        finally:
            ticking.cancel()
