"""Play a script in a fresh episode: in this process where that is possible, and otherwise in sandboxes."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from secrets import token_hex
from typing import Protocol, Self

from mcpyard.agent.scripted import ScriptedAgent
from mcpyard.authoring.volatile_columns import Place, id_columns, played, varying_columns
from mcpyard.catalog import Catalog
from mcpyard.changes import Row
from mcpyard.env_server.episode import Episode
from mcpyard.env_server.schema import quote
from mcpyard.env_server.template import template_state
from mcpyard.errors import ScriptError, YardError
from mcpyard.grader.scoring import record
from mcpyard.results import Result
from mcpyard.runner.episode import run_episode
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.provider import Provider
from mcpyard.script import Script, Step
from mcpyard.task import Task

SAMPLE_ROWS = 200


class Player(Protocol):
    task: Task
    catalog: Catalog
    tries: int
    """How many guesses one mutant is worth, given what an episode costs."""
    varying: dict[Place, set[float]] | None
    """As `varying_columns` gives them, or None if they are unknown."""

    async def play(self, script: Script) -> Result:
        """Raise `YardError` where a run would give an error."""

    async def is_worth_playing(self, steps: list[Step]) -> bool:
        """False if it is cheap to tell that the last step changes nothing. The others start the solution."""

    async def seed_hash(self) -> str: ...

    async def sample(self) -> dict[str, list[Row]]:
        """Some of the seed's rows."""


class InProcess:
    tries = 30

    def __init__(self, task: Task) -> None:
        catalog, plain = template_state(task).environment.catalog, played(task)
        self.task, self.catalog = task, replace(catalog, ids=id_columns(plain, catalog.ids or {}))
        self.varying: dict[Place, set[float]] | None = varying_columns(plain)
        self._after: dict[int, Episode] = {}

    async def play(self, script: Script) -> Result:
        episode, result = Episode(self.task), Result.begin(self.task, "script", 1)
        try:
            result.reply = episode.play(script)
        except ScriptError as error:
            result.ending, result.ending_detail = "crashed", f"The script stopped: {error}"
        result.calls, result.changes = episode.calls, episode.changes()
        result.seed_hash, result.state_hash = episode.seed_hash, episode.state_hash()
        record(result, episode.grade(result.reply))
        return result

    async def is_worth_playing(self, steps: list[Step]) -> bool:
        if len(steps) not in self._after:
            self._after[len(steps)] = Episode(self.task)
            self._after[len(steps)].play(Script.model_construct(calls=steps[:-1], reply=""))
        episode = self._after[len(steps)].fork()
        episode.play(Script.model_construct(calls=steps[-1:], reply=""))
        return bool(episode.calls[-1].changes)

    async def seed_hash(self) -> str:
        return template_state(self.task).seed_hash

    async def sample(self) -> dict[str, list[Row]]:
        episode = Episode(self.task)
        return {
            t: episode.query(f"SELECT * FROM {quote(t)} LIMIT {SAMPLE_ROWS}") for t in self.catalog.tables
        }


class InYard:
    tries = 6

    def __init__(self, task: Task, runtime: Runtime, catalog: Catalog) -> None:
        self.task, self.catalog, self._runtime = task, catalog, runtime
        self._seed_hash = ""
        self.varying: dict[Place, set[float]] | None = None

    async def play(self, script: Script) -> Result:
        agent = ScriptedAgent()
        agent.name, agent.script = "script", script
        if (result := await run_episode(self._runtime, self.task, agent)).status == "error":
            raise YardError("\n".join(result.reasons))
        return result

    async def is_worth_playing(self, steps: list[Step]) -> bool:
        return True

    async def seed_hash(self) -> str:
        if not self._seed_hash:
            await self.sample()
        return self._seed_hash

    async def sample(self) -> dict[str, list[Row]]:
        async with (await self._runtime.deployment(self.task)).episode(self.task, token_hex(16)) as live:
            state, self._seed_hash = await live.state(), live.seed_hash
        return {
            table: [row if isinstance(row, dict) else {"": row} for row in rows[:SAMPLE_ROWS]]
            for table, rows in state.items()
        }


class Players:
    """Use it with `async with`. Unless it is to be `always`, no sandbox starts until a task needs one."""

    def __init__(
        self, providers: Callable[[], Awaitable[tuple[Provider, Provider]]], *, always: bool = False
    ) -> None:
        self._always = always
        self._providers = providers
        self._stack = AsyncExitStack()
        self._runtime: Runtime | None = None
        self._ready: dict[tuple[str, str, bool], Player] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def of(self, task: Task, *, faults: bool = True) -> Player:
        """Raise `InputError` for the names and rows that the task's environment doesn't know."""
        if (key := (task.name, task.checksum, faults)) not in self._ready:
            self._ready[key] = await self._new(task if faults else task.model_copy(update={"faults": []}))
        return self._ready[key]

    async def _new(self, task: Task) -> Player:
        if task.own_environment and not task.faults and not self._always:  # Only the gateway makes faults.
            return InProcess(task)
        self._runtime = self._runtime or await self._stack.enter_async_context(
            Runtime([], *await self._providers())
        )
        self._runtime.tasks = [task]
        await self._runtime.check_tasks()
        return InYard(task, self._runtime, (await self._runtime.deployment(task)).catalog)
