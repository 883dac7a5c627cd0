"""The smallest agent: it does nothing, which no task should let pass."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from mcpyard.grants import NO_GRANTS
from mcpyard.interfaces import AgentAnswer, Conversation, OpenEpisode, RunContext
from mcpyard.task import Task


class Nop:
    """An `Agent` that is its own `Conversation`."""

    name = "nop"
    trusted = True
    one_at_a_time = False
    grants = NO_GRANTS

    def identity(self) -> dict[str, Any]:
        return {}

    async def prepare(self, run: RunContext, tasks: Sequence[Task]) -> None:
        pass

    @asynccontextmanager
    async def start(self, episode: OpenEpisode) -> AsyncIterator[Conversation]:
        yield self

    async def reply(self, message: str) -> AgentAnswer:
        return AgentAnswer()
