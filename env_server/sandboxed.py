"""One of our environments in its sandbox, driven over the control channel."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Self

from mcpyard.catalog import Catalog
from mcpyard.check_mistakes import counterfactual_mistakes, seed_mistakes
from mcpyard.env_server.control_client import ControlClient, put_code
from mcpyard.env_server.sandboxed_state import SandboxedState
from mcpyard.env_server.tracing import TRACE, TRACE_REQUEST, TraceRequest
from mcpyard.env_server.worker_channel import SOCKET, WorkerChannel
from mcpyard.errors import Mistake, PermanentError, YardError
from mcpyard.grader.traces import Trace
from mcpyard.sandboxing import Sandboxes
from mcpyard.script import Script
from mcpyard.seeds import StoredSeed
from mcpyard.task import Task

_WORKER = "mcpyard.env_server.worker"


class SandboxedEnvironment:
    """The `Deployment` of one of our environments: one process that holds all of its episodes."""

    def __init__(
        self, control: ControlClient, catalog: Catalog, sandboxes: Sandboxes, source: str | Path
    ) -> None:
        self.catalog = catalog
        self.lost = control.lost
        self._worker = WorkerChannel(control)
        self._sandboxes = sandboxes
        self._source = source
        self._is_released = False
        self._seed_mistakes: dict[str, list[Mistake]] = {}
        self._compiling = asyncio.Lock()
        self._prepared: set[str] = set()  # The tasks' checksums.
        self._preparing = asyncio.Lock()

    @classmethod
    async def deploy(cls, sandboxes: Sandboxes, source: str | Path) -> Self:
        """Start a bundled environment, or the one in a Python file, in a new sandbox."""
        file = source if isinstance(source, Path) else None
        sandbox = await sandboxes.start("environment", environment_file=file)
        try:
            name = str(source) if file is None else await put_code(sandbox, file)
            control = await ControlClient.start(sandbox, _WORKER, name, SOCKET, noun="environment")
            catalog = Catalog(**await control.ask("describe"))
            await control.quieten()
            return cls(control, catalog, sandboxes, source)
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

        async with self._preparing, self._started(task, secrets.token_hex(16)) as state:
            findings = {sql: await state.query(sql) for _, sql in task.queries}
            failures = {sql: await state.statement_failure(sql) for _, sql in task.counterfactuals}

        mistakes = [*seed_mistakes(task, state.seed_hash, findings), *counterfactual_mistakes(task, failures)]
        if mistakes:
            raise task.error(mistakes)
        self._prepared.add(task.checksum)

    @asynccontextmanager
    async def start(self, task: Task, token: str) -> AsyncIterator[SandboxedState]:
        await self.prepare(task)
        async with self._started(task, token) as state:
            yield state

    async def trace(self, task: Task, request: TraceRequest) -> Trace:
        """Run `tracing.trace` in the sandbox, on the task's seed."""
        token = secrets.token_hex(16)
        async with self.start(task, token):
            found = await self._worker.ask("trace", token, request=TRACE_REQUEST.dump_python(request))
        return TRACE.validate_python(found)

    async def find_outside_state(self, task: Task, file: Path, script: Script) -> str | None:
        """Run `outside_state.find_outside_state` in the sandbox, on the task's seed."""
        token = secrets.token_hex(16)
        request = {"file": f"code/{file.name}", "script": script.model_dump(), "prompt": task.full_prompt}
        async with self.start(task, token):
            evidence: str | None = await self._worker.ask("outside_state", token, **request)
        return evidence

    @asynccontextmanager
    async def _started(self, task: Task, token: str) -> AsyncIterator[SandboxedState]:
        """Start an episode, and afterwards drop its state and any private sandbox that it needed."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._close, token)
            seed_hash = await self._open(task, token)
            start_private = partial(self._open_private, task, token, stack)
            yield SandboxedState(self._worker, token, seed_hash, start_private)

    async def _open(self, task: Task, token: str) -> str:
        """Make an episode's state, and return the hash of its seed. Compile that if the sandbox lacks it."""
        request = {
            "seed": task.seed_name,
            "clock": task.clock.isoformat(),
            "limits": task.limits.model_dump(),
        }
        start = partial(self._worker.ask, "start", token, **request)
        seed_hash: str | None = await start()
        if seed_hash is not None:
            return seed_hash

        async with self._compiling:  # No other seed can push this one out before it is used.
            seed_hash = await start()  # Another episode may have compiled it meanwhile.
            if seed_hash is None:
                await self._compile_seed(task)
                seed_hash = await start()
        return str(seed_hash)

    async def _open_private(self, task: Task, token: str, stack: AsyncExitStack) -> WorkerChannel:
        """Make an episode's state in a new sandbox, which lasts as long as `stack`."""
        private = await self.deploy(self._sandboxes, self._source)
        stack.push_async_callback(self._sandboxes.release, private._worker.sandbox)
        await private._open(task, token)
        return private._worker

    async def _close(self, token: str) -> None:
        self._worker.close(token)
        if self.lost.is_set() and not self._is_released:  # Or each kill would leave a sandbox running.
            self._is_released = True
            await self._sandboxes.release(self._worker.sandbox, keep=True)

    async def _compile_seed(self, task: Task) -> None:
        """Compile the task's seed in the sandbox, or raise `InputError`."""
        name = task.seed_name
        if name not in self._seed_mistakes:
            seed = task.seed_data
            source = await self._put_seed(seed) if isinstance(seed, StoredSeed) else seed.tables
            compiled = await self._worker.ask("seed", name, source=source, **task.seed_recipe)
            self._worker.forget(name)
            if "mistakes" not in compiled:
                return
            found = compiled["mistakes"]
            self._seed_mistakes[name] = [Mistake(tuple(where), what, fix) for where, what, fix in found]
        raise task.seed_error(self._seed_mistakes[name])

    async def _put_seed(self, seed: StoredSeed) -> str:
        """Copy a seed's files into the sandbox, and return the seed's path there."""
        folder = f"seeds/{seed.digest}"
        try:
            for file in seed.files:
                await self._worker.sandbox.put({f"{folder}/{file.name}": file.read_bytes()})
        except OSError as error:
            raise YardError(f"The seed could not be copied to the sandbox: {error}") from error
        if seed.path.is_dir():
            return folder
        return f"{folder}/{seed.path.name}"
