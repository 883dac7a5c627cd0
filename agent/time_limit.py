"""`--max-seconds`, for an agent of any kind."""

import math
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from mcpyard.errors import InputError, Problem
from mcpyard.interfaces import Agent, Conversation, OpenEpisode, RunContext
from mcpyard.task import Task


class TimeLimitedAgent:
    """Another agent, with one time limit in place of each task's own."""

    def __init__(self, agent: Agent, seconds: float) -> None:
        self._agent = agent
        self._seconds = seconds
        self.name = agent.name
        self.trusted = agent.trusted
        self.one_at_a_time = agent.one_at_a_time
        self.grants = agent.grants

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle no copy of the grants, whose secrets must stay on this machine."""
        return TimeLimitedAgent, (self._agent, self._seconds)

    def identity(self) -> dict[str, Any]:
        return self._agent.identity() | {"--max-seconds": self._seconds}

    async def prepare(self, run: RunContext, tasks: Sequence[Task]) -> None:
        await self._agent.prepare(run, tasks)

    def start(self, episode: OpenEpisode) -> AbstractAsyncContextManager[Conversation]:
        episode.time_limit = self._seconds
        return self._agent.start(episode)


def time_limited(agent: Agent, seconds: float | None) -> Agent:
    """Return the agent with this time limit. With None, it keeps each task's own."""
    if seconds is None:
        return agent
    if not 0 < seconds < math.inf:
        raise InputError(Problem(f"max_seconds can't be {seconds}.", "Give a finite number above 0."))
    return TimeLimitedAgent(agent, seconds)
