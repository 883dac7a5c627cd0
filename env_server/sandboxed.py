"""One of our environments in its sandbox, driven over the control channel."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from mcpyard.calls import Call, Effect
from mcpyard.catalog import Catalog
from mcpyard.check_mistakes import counterfactual_mistakes, seed_mistakes
from mcpyard.env_server.control_client import ControlClient, put_code
from mcpyard.env_server.tracing import TRACE, TRACE_REQUEST, TraceRequest
from mcpyard.errors import Mistake, PermanentError, YardError
from mcpyard.grader.traces import Trace
from mcpyard.interfaces import FinalState
from mcpyard.sandboxing import Sandboxes
from mcpyard.script import Script
from mcpyard.seeds import StoredSeed
from mcpyard.streams import Endpoint
from mcpyard.task import Task
from mcpyard.verdict import Finding

_SOCKET = "environment.sock"
_WORKER = "mcpyard.env_server.worker"
_EFFECTS = TypeAdapter(list[Effect])
_FINAL_STATE = TypeAdapter(FinalState)


class SandboxedEnvironment:
    """The `Deployment` of one of our environments: one process that holds all of its episodes."""

    def __init__(self, control: ControlClient, catalog: Catalog) -> None:
        self.catalog = catalog
        self.lost = control.lost
        self.sandbox = control.sandbox
        self.ask = control.ask
        self._seeds: dict[str, dict[str, Any]] = {}  # By name, the hash of each or else its mistakes.
        self._prepared: set[str] = set()  # The tasks' checksums.
        self._preparing = asyncio.Lock()

    @classmethod
    async def deploy(cls, sandboxes: Sandboxes, source: str | Path) -> Self:
        """Start a bundled environment, or the one in a Python file, in a new sandbox."""
        file = source if isinstance(source, Path) else None
        sandbox = await sandboxes.start("environment", environment_file=file)
        try:
            name = str(source) if file is None else await put_code(sandbox, file)
            control = await ControlClient.start(sandbox, _WORKER, name, _SOCKET, noun="environment")
            return cls(control, Catalog(**await control.ask("describe")))
        except OSError as error:
            await sandboxes.release(sandbox, keep=True)
            raise PermanentError(f"The environment did not start: {error}") from error
        except YardError as error:
            await sandboxes.release(sandbox, keep=True)
            raise PermanentError(str(error)) from error

    async def prepare(self, task: Task) -> None:
        """Compile the task's seed and try its queries on that, once. Raise `InputError`."""
        if task.checksum in self._prepared:
            return

        async with self._preparing:
            seed_hash = await self._seed_hash(task)
            async with self._started(task, secrets.token_hex(16)) as state:
                findings = {sql: await state.query(sql) for _, sql in task.queries}
                failures = {sql: await state.statement_failure(sql) for _, sql in task.counterfactuals}

        mistakes = [*seed_mistakes(task, seed_hash, findings), *counterfactual_mistakes(task, failures)]
        if mistakes:
            raise task.error(mistakes)
        self._prepared.add(task.checksum)

    @asynccontextmanager
    async def start(self, task: Task, token: str) -> AsyncIterator["SandboxedState"]:
        await self.prepare(task)
        async with self._started(task, token) as state:
            yield state

    async def trace(self, task: Task, request: TraceRequest) -> Trace:
        """Run `tracing.trace` in the sandbox, on the task's seed."""
        token = secrets.token_hex(16)
        async with self.start(task, token):
            found = await self.ask("trace", token=token, request=TRACE_REQUEST.dump_python(request))
        return TRACE.validate_python(found)

    async def find_outside_state(self, task: Task, file: Path, script: Script) -> str | None:
        """Run `outside_state.find_outside_state` in the sandbox, on the task's seed."""
        token = secrets.token_hex(16)
        request = {"file": f"code/{file.name}", "script": script.model_dump(), "prompt": task.full_prompt}
        async with self.start(task, token):
            evidence: str | None = await self.ask("outside_state", token=token, **request)
        return evidence

    @asynccontextmanager
    async def _started(self, task: Task, token: str) -> AsyncIterator["SandboxedState"]:
        """Start an episode on a seed that is compiled, and drop its state afterwards."""
        await self.ask(
            "start",
            token=token,
            seed=task.seed_name,
            clock=task.clock.isoformat(),
            limits=task.limits.model_dump(),
        )
        try:
            yield SandboxedState(self, token, self._seeds[task.seed_name]["hash"])
        finally:
            with suppress(YardError):
                await self.ask("close", token=token)

    async def _seed_hash(self, task: Task) -> str:
        """Return the hash of the task's seed, compiling the seed if need be. Raise `InputError`."""
        name = task.seed_name
        if name not in self._seeds:
            seed = task.seed_data
            source = await self._put_seed(seed) if isinstance(seed, StoredSeed) else seed.tables
            self._seeds[name] = await self.ask("seed", name=name, source=source, **task.seed_recipe)

        compiled = self._seeds[name]
        if "mistakes" in compiled:
            mistakes = [Mistake(tuple(where), what, fix) for where, what, fix in compiled["mistakes"]]
            raise task.seed_error(mistakes)
        return str(compiled["hash"])

    async def _put_seed(self, seed: StoredSeed) -> str:
        """Copy a seed's files into the sandbox, and return the seed's path there."""
        folder = f"seeds/{seed.digest}"
        try:
            for file in seed.files:
                await self.sandbox.put({f"{folder}/{file.name}": file.read_bytes()})
        except OSError as error:
            raise YardError(f"The seed could not be copied to the sandbox: {error}") from error
        if seed.path.is_dir():
            return folder
        return f"{folder}/{seed.path.name}"


class SandboxedState:
    """The `EpisodeState` of one episode in a `SandboxedEnvironment`."""

    def __init__(self, environment: SandboxedEnvironment, token: str, seed_hash: str) -> None:
        self.tools = Endpoint(partial(environment.sandbox.dial, _SOCKET), f"/{token}/mcp")
        self.seed_hash = seed_hash
        self.lost = environment.lost
        self.facts = environment.sandbox.facts
        self._ask = partial(environment.ask, token=token)

    async def effects(self) -> list[Effect]:
        return _EFFECTS.validate_python(await self._ask("effects"))

    async def finish(self) -> FinalState:
        return _FINAL_STATE.validate_python(await self._ask("finish"))

    async def rows(self) -> dict[str, Sequence[Any]]:
        return dict(await self._ask("state"))

    async def query(self, sql: str) -> Finding:
        return Finding(**await self._ask("query", sql=sql))

    async def statement_failure(self, statement: str) -> str | None:
        """Return why a statement can't alter the seed, or None if it can."""
        failure: str | None = await self._ask("statement_failure", statement=statement)
        return failure

    async def start_counterfactual(self, statement: str) -> None:
        """Start a `Counterfactual` beside the episode, in place of any earlier one."""
        await self._ask("counterfactual", statement=statement)

    async def differs(self, call: Call) -> bool:
        """Make the counterfactual's next call. One request for each lets other episodes' calls in between."""
        return bool(await self._ask("differs", tool=call.tool, arguments=call.arguments))
