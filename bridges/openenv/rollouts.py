"""An episode that a trainer drives. It runs in this process, unless it needs a sandbox or the gateway."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from mcpyard.env_server.deadline import interrupt_slow_tools
from mcpyard.env_server.episode import Episode
from mcpyard.env_server.pages import use_utc
from mcpyard.errors import InputError, Mistake, Problem, YardError
from mcpyard.results import Result, Status
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.provider import Provider
from mcpyard.task import Task

END_TURN: dict[str, Any] = {
    "name": "end_turn",
    "description": "Finish the task and give your reply. No tool can be called afterwards.",
    "inputSchema": {
        "type": "object",
        "properties": {"response": {"type": "string", "description": "Your reply to the user."}},
    },
}


class Outcome(NamedTuple):
    text: str
    value: Any = None
    error: str | None = None
    """One of OpenEnv's error types."""


class Rollout(Protocol):
    @property
    def instructions(self) -> str | None: ...

    @property
    def tools(self) -> list[dict[str, Any]]: ...

    async def call(self, tool: str, arguments: dict[str, Any]) -> Outcome: ...

    async def end(self, reply: str) -> tuple[Status, float | None]: ...

    def close(self) -> None: ...


class Rollouts(NamedTuple):
    start: Callable[[Task], Awaitable[Rollout]]
    may_wait: bool
    """False if every episode runs in this process, where no method has anything to wait for."""


Notify = Callable[[str], None]


class LocalRollout:
    def __init__(self, episode: Episode, tools: list[dict[str, Any]], notify: Notify) -> None:
        self.instructions, self.tools = episode.instructions, tools
        self._episode, self._tell = episode, notify

    async def call(self, tool: str, arguments: dict[str, Any]) -> Outcome:
        reply = self._episode.call(tool, arguments)
        if reply.bug:
            self._tell(f"A tool crashed, and its call was rolled back:\n{reply.bug}")
        if not reply.failed:
            return Outcome(reply.text, reply.value)
        is_known = any(listed["name"] == tool for listed in self.tools)
        return Outcome(reply.text, error="execution_error" if is_known else "tool_not_found")

    async def end(self, reply: str) -> tuple[Status, float | None]:
        try:
            verdict = self._episode.grade(reply)
        except YardError as error:
            self._tell(f"{self._episode.task.name}: {error}")
            return "error", None
        return "passed" if verdict.passed else "failed", verdict.score

    def close(self) -> None:
        pass


@asynccontextmanager
async def rollouts(
    tasks: Sequence[Task],
    providers: Callable[[], Awaitable[tuple[Provider, Provider]]],
    notify: Notify,
    *,
    always_sandboxed: bool,
) -> AsyncIterator[Rollouts]:
    """Check every task, and give the function that starts an episode of one."""
    notify = lru_cache(1024)(notify)  # Thousands of episodes may meet the same bug.
    sandboxed: list[Task] = []
    fresh: dict[str, tuple[Episode, list[dict[str, Any]]]] = {}
    problems: list[Problem] = []
    for task in tasks:
        if always_sandboxed or task.own_environment is None or task.faults:
            sandboxed.append(task)
            continue
        try:
            fresh[task.name] = (episode := Episode(task)), episode.tools
            _refuse_a_clash(task, [tool["name"] for tool in episode.tools])
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*dict.fromkeys(problems))
    interrupt_slow_tools()
    use_utc()

    async with AsyncExitStack() as stack:
        if sandboxed:
            from mcpyard.bridges.openenv.sandboxed import SandboxedRollout  # It imports the MCP SDK.

            runtime = await stack.enter_async_context(Runtime(sandboxed, *await providers()))
            await runtime.check_tasks()
            for task in sandboxed:
                _refuse_a_clash(task, task.tools or list((await runtime.deployment(task)).catalog.tools))
            running: set[asyncio.Task[Result]] = set()
            stack.push_async_callback(lambda: asyncio.gather(*running, return_exceptions=True))
            stack.callback(lambda: [episode.cancel() for episode in running if not episode.cancelling()])

        async def start(task: Task) -> Rollout:
            if task.name not in fresh:
                return await SandboxedRollout.begin(runtime, task, running, notify)
            episode, tools = fresh[task.name]
            return LocalRollout(episode.fork(), tools, notify)

        yield Rollouts(start, bool(sandboxed))


def _refuse_a_clash(task: Task, tools: list[str]) -> None:
    if END_TURN["name"] in tools:
        what = "its tool `end_turn` has the name of the one that ends an OpenEnv episode."
        raise task.error([Mistake(("environment",), what, "Rename it, or leave it out of `tools`.")])
