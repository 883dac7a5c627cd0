"""One of our environments as a deployment in this process, for callers that make the calls themselves."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from mcpyard.calls import Call, Effect, Reply
from mcpyard.env_server.dialogue import Dialogue
from mcpyard.env_server.episode import Episode
from mcpyard.env_server.seeding import compact_state
from mcpyard.env_server.template import task_template, template_state
from mcpyard.env_server.tracing import TraceRequest, trace
from mcpyard.grader.traces import Trace
from mcpyard.interfaces import FinalState, ToolListing
from mcpyard.rules import CallRules
from mcpyard.task import Task
from mcpyard.verdict import Finding


def can_run_in_process(task: Task) -> bool:
    """Return whether the task needs neither a sandbox nor the gateway, which is what makes faults."""
    return task.own_environment is not None and not task.faults


class InProcessEnvironment:
    """The `Deployment` of one task. Making it raises `InputError` with all that is wrong in the task."""

    def __init__(self, task: Task) -> None:
        self._template = task_template(task)  # Held, so that no episode compiles the seed again.
        self.catalog = self._template.state.environment.catalog

    async def prepare(self, task: Task) -> None:
        """Do nothing, because the seed is ready."""

    async def trace(self, task: Task, request: TraceRequest) -> Trace:
        """Replay a script from the task's seed, to find its times, random values and ids."""
        return trace(self._template.state, request)

    def start(self, task: Task, token: str) -> AbstractAsyncContextManager["InProcessState"]:
        return nullcontext(InProcessState(Episode(task)))


class InProcessTools:
    """An `Episode` as `Tools`."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._is_closed = False

    @property
    def calls(self) -> list[Call]:
        return self._episode.calls

    @property
    def rules(self) -> CallRules:
        return self._episode.rules

    async def listing(self) -> ToolListing:
        return task_template(self._episode.task).listing

    async def call(self, tool: str, arguments: dict[str, Any]) -> Reply:
        if self._is_closed:
            return Reply("The episode is over.", outcome="refused")
        return self._episode.call(tool, arguments)

    def close(self) -> None:
        """Refuse all further calls."""
        self._is_closed = True


class InProcessState:
    """An `Episode` as an `EpisodeState`."""

    def __init__(self, episode: Episode) -> None:
        self.seed_hash = episode.seed_hash
        self.facts: dict[str, Any] = {}
        self.lost = asyncio.Event()
        self.tools = InProcessTools(episode)
        self.inspector = episode.inspector
        self._episode = episode

    @property
    def dialogue(self) -> Dialogue:
        return self._episode.dialogue

    async def effects(self) -> list[Effect]:
        return []  # An `Episode` records each effect together with its call.

    async def finish(self) -> FinalState:
        self.tools.close()
        return FinalState(self._episode.changes(), [])

    async def rows(self) -> dict[str, Sequence[Any]]:
        schema = template_state(self._episode.task).environment.schema
        return dict(compact_state(schema, self._episode.state()))

    async def query(self, sql: str) -> Finding:
        return self.inspector.query(sql)
