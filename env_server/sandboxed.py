"""One of our environments in its sandbox, driven over the control channel."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from mcpyard.calls import Effect
from mcpyard.catalog import Catalog
from mcpyard.check_mistakes import seed_mistakes
from mcpyard.env_server.control_client import ControlClient, put_code, spawn
from mcpyard.errors import Mistake, PermanentError, YardError
from mcpyard.interfaces import FinalState
from mcpyard.sandboxing import Sandboxes
from mcpyard.seeds import StoredSeed
from mcpyard.streams import Endpoint
from mcpyard.task import Task
from mcpyard.verdict import Finding

_SOCKET = "environment.sock"
_EFFECTS, _FINAL = TypeAdapter(list[Effect]), TypeAdapter(FinalState)


class SandboxedEnvironment:
    """The `Deployment` of one of our environments: one process that holds all of its episodes."""

    def __init__(self, control: ControlClient, catalog: Catalog) -> None:
        self.catalog = catalog
        self.lost = control.lost
        self.sandbox = control.sandbox
        self.ask = control.ask
        self._seeds: dict[str, dict[str, Any]] = {}
        self._prepared: set[str] = set()
        self._preparing = asyncio.Lock()

    @classmethod
    async def deploy(cls, sandboxes: Sandboxes, source: str | Path) -> Self:
        """Start a bundled environment, or the one in a Python file, in a new sandbox."""
        file = source if isinstance(source, Path) else None
        sandbox = await sandboxes.start("environment", environment_file=file)
        try:
            name = str(source) if file is None else await put_code(sandbox, file)
            process = await spawn(sandbox, "mcpyard.env_server.worker", name, _SOCKET)
            control = ControlClient(sandbox, process, "environment")
            return cls(control, Catalog(**await control.ask("describe")))
        except OSError as error:
            await sandboxes.release(sandbox, keep=True)
            raise PermanentError(f"The environment did not start: {error}") from error
        except YardError as error:
            await sandboxes.release(sandbox, keep=True)
            raise PermanentError(str(error)) from error

    async def prepare(self, task: Task) -> None:
        if task.checksum in self._prepared:
            return
        async with self._preparing:
            if task.seed_name not in self._seeds:
                self._seeds[task.seed_name] = await self._compile(task)
            if found := (seed := self._seeds[task.seed_name]).get("mistakes"):
                raise task.seed_error([Mistake(tuple(where), *words) for where, *words in found])
            async with self._started(task, secrets.token_hex(16)) as untouched:
                queries = {sql: await untouched.query(sql) for _, sql in task.queries}
        if mistakes := list(seed_mistakes(task, seed["hash"], queries)):
            raise task.error(mistakes)
        self._prepared.add(task.checksum)

    @asynccontextmanager
    async def start(self, task: Task, token: str) -> AsyncIterator["SandboxedState"]:
        await self.prepare(task)
        async with self._started(task, token) as live:
            yield live

    @asynccontextmanager
    async def _started(self, task: Task, token: str) -> AsyncIterator["SandboxedState"]:
        seed, clock = task.seed_name, task.clock.isoformat()
        await self.ask("start", token=token, seed=seed, clock=clock, result_bytes=task.limits.result_bytes)
        try:
            yield SandboxedState(self, token, self._seeds[seed]["hash"])
        finally:
            with suppress(YardError):
                await self.ask("close", token=token)

    async def _compile(self, task: Task) -> dict[str, Any]:
        seed = task.seed_data
        source: dict[str, Any] | str
        if isinstance(seed, StoredSeed):
            folder = f"seeds/{seed.digest}"
            source = folder if seed.path.is_dir() else f"{folder}/{seed.path.name}"
            try:
                for file in seed.files:
                    await self.sandbox.put({f"{folder}/{file.name}": file.read_bytes()})
            except OSError as error:
                raise YardError(f"The seed could not be copied to the sandbox: {error}") from error
        else:
            source = seed.tables
        return dict(await self.ask("seed", name=task.seed_name, source=source, **task.seed_recipe))


class SandboxedState:
    def __init__(self, environment: SandboxedEnvironment, token: str, seed_hash: str) -> None:
        self.tools = Endpoint(partial(environment.sandbox.dial, _SOCKET), f"/{token}/mcp")
        self.seed_hash = seed_hash
        self.lost = environment.lost
        self.facts = environment.sandbox.facts
        self._ask = partial(environment.ask, token=token)

    async def effects(self) -> list[Effect]:
        return _EFFECTS.validate_python(await self._ask("effects"))

    async def finish(self) -> FinalState:
        return _FINAL.validate_python(await self._ask("finish"))

    async def rows(self) -> dict[str, Sequence[Any]]:
        return dict(await self._ask("state"))

    async def query(self, sql: str) -> Finding:
        return Finding(**await self._ask("query", sql=sql))
