"""Someone else's server as a deployment: a fresh process, in a fresh sandbox, for each episode."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self

import mcp_types as types
from mcp import MCPError

from mcpyard.bridges.any_server import mcp_backend
from mcpyard.bridges.backend import Backend
from mcpyard.bridges.launch import Launch, launched
from mcpyard.bridges.mcp_facade import front
from mcpyard.bridges.seahaven import seahaven_backend
from mcpyard.bridges.tables import ServerFault
from mcpyard.calls import Effect
from mcpyard.catalog import Catalog
from mcpyard.changes import Change
from mcpyard.errors import Mistake, Mistakes, YardError
from mcpyard.gateway.route import Upstream
from mcpyard.grader.wording import change_line
from mcpyard.interfaces import FinalState
from mcpyard.runner.runtime import Runtime
from mcpyard.sources import ForeignServer
from mcpyard.task import Task
from mcpyard.waiting import first

START_SECONDS = 120.0
LAST_CALL_SECONDS = 30.0
"""How long the end of an episode waits for a call that is still running."""
BROKEN_TABLE = "(server)"
"""A server that the agent broke shows as a row added here, which no task can expect or allow."""


class ForeignEnvironment:
    catalog: Catalog

    def __init__(self, runtime: Runtime, server: ForeignServer) -> None:
        self.lost = asyncio.Event()
        self._runtime, self._server = runtime, server

    async def surveyed(self, task: Task) -> Self:
        """Start and seed it once, to learn its tools and tables. Raise `Mistakes` for a wrong name."""
        async with self._started(task) as (_, backend):
            self.catalog = Catalog(backend.offer.name, backend.columns, backend.offer.tools)
            try:
                drift = await backend.look(last=True)
            except ServerFault as fault:
                raise YardError(f"The server's state can't be read a second time: {fault}.") from fault
        if drift:
            what = f"it changed although nobody called a tool: {change_line(drift[0])}."
            fix = "Read it without changing it, keep logs out of it, or `ignore` a column under `tables`."
            raise Mistakes([Mistake(("state",), what, fix)])
        return self

    async def prepare(self, task: Task) -> None:
        if task.seed_data.tables:
            fix = "Give the server its seed under `environment.seed`."
            raise task.error([Mistake(("seed",), "only our own environments take rows.", fix)])

    @asynccontextmanager
    async def episode(self, task: Task, token: str) -> AsyncIterator["ForeignEpisode"]:
        async with AsyncExitStack() as stack:
            try:
                live = ForeignEpisode(*await stack.enter_async_context(self._started(task)))
            except Mistakes as mistakes:
                raise YardError(f"The server could not be seeded this time: {mistakes}") from None
            live.upstream = await stack.enter_async_context(
                front(live.backend.offer, live.call, token, live.note_use)
            )
            yield live

    @asynccontextmanager
    async def _started(self, task: Task) -> AsyncIterator[tuple[Launch, Backend]]:
        async with (
            launched(self._runtime, self._server, task.folder.resolve()) as launch,
            AsyncExitStack() as stack,
        ):
            is_world = self._server.protocol == "seahaven"
            starting = seahaven_backend(launch, task.clock) if is_world else mcp_backend(launch)
            try:
                async with asyncio.timeout(START_SECONDS):
                    backend: Backend = await stack.enter_async_context(starting)
            except (ServerFault, MCPError, OSError, ValueError) as error:
                await launch.sandbox.stop()  # Its log is whole only now.
                why = str(error) or f"it was not ready after {START_SECONDS:g} seconds"
                raise YardError(
                    f"The server did not start: {why}. {launch.sandbox.last_words}".strip()
                ) from error
            yield launch, backend


class ForeignEpisode:
    """Calls take turns, and the state is read after each, so that each has its own effect."""

    upstream: Upstream

    def __init__(self, launch: Launch, backend: Backend) -> None:
        self.backend, self.seed_hash, self.facts = backend, backend.seed_hash, launch.sandbox.facts
        self.lost = launch.process.channel.ended
        self._sandbox = launch.sandbox
        self._turn = asyncio.Lock()
        self._unread: list[Effect] = []
        self._steps = 0
        self._used = self._finished = False

    def note_use(self) -> None:
        """From now on the agent may have broken the server, so a broken server scores 0."""
        self._used = True

    async def call(self, number: int | None, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        async with self._turn:
            if self._finished or self.lost.is_set():
                raise MCPError(types.INVALID_REQUEST, "The episode is over.")
            self.note_use()
            self._steps += 1
            effect, is_abandoned = Effect(number, self._steps, []), False
            try:
                return await self.backend.call(tool, arguments)
            except ServerFault as fault:
                raise MCPError(types.INTERNAL_ERROR, "The server failed. The call may have run.") from fault
            except asyncio.CancelledError:
                is_abandoned = True  # A server that is stuck would hold up the teardown with a look.
                raise
            finally:
                with suppress(ServerFault):  # Only the last look has to succeed.
                    effect.changes = [] if is_abandoned else await self.backend.look()
                self._unread.append(effect)

    async def effects(self) -> list[Effect]:
        effects, self._unread = self._unread, []
        return effects

    async def finish(self) -> FinalState:
        self._finished = True
        problem = await self._last_look()
        if problem and not self._used:
            raise YardError(f"The server {problem}, before any call. {self._sandbox.last_words}".strip())
        broken = [Change.between(BROKEN_TABLE, {}, None, {"problem": f"it {problem}"})] if problem else []
        return FinalState([*broken, *self.backend.changes()], await self.effects())

    async def _last_look(self) -> str | None:
        """Why the final state is not known, if it isn't."""
        if not await first(lost=self.lost.wait(), turn=self._turn.acquire(), timeout=LAST_CALL_SECONDS):
            return "never finished a call"
        if self.lost.is_set():
            return "stopped"
        self._turn.release()
        try:
            await self.backend.look(last=True)
        except ServerFault as fault:
            return f"has an unreadable state: {fault}"
        return None

    async def state(self) -> dict[str, Sequence[Any]]:
        with suppress(ServerFault):  # `finish` has reported it.
            return {name: table.rows for name, table in (await self.backend.state()).items()}
        return {}
