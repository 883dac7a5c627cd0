"""Someone else's server as a deployment: a fresh process, in a fresh sandbox, for each episode."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, Self

import mcp_types as types
from mcp import MCPError

from mcpyard.agent.mcp_client import ClientFailure, as_reply
from mcpyard.bridges.agentenv import start_agentenv
from mcpyard.bridges.backend import Backend
from mcpyard.bridges.launch import Launch, launched
from mcpyard.bridges.mcp_backend import start_mcp_server
from mcpyard.bridges.mcp_facade import mcp_facade
from mcpyard.bridges.seahaven import start_seahaven
from mcpyard.bridges.serial_calls import SerialCalls, episode_is_over
from mcpyard.bridges.tables import ForeignServerError
from mcpyard.calls import Effect, Reply
from mcpyard.catalog import Catalog
from mcpyard.changes import Change
from mcpyard.clock import awake_timeout
from mcpyard.errors import Mistake, Mistakes, PermanentError, YardError
from mcpyard.grader.wording import change_line
from mcpyard.interfaces import FinalState, RunContext
from mcpyard.sandboxing import Sandbox, Sandboxes
from mcpyard.streams import Endpoint
from mcpyard.task import Task
from mcpyard.verdict import Finding
from mcpyard.waiting import race

BACKENDS: dict[str, Callable[[Launch], AbstractAsyncContextManager[Backend]]] = {
    "mcp": start_mcp_server,
    "agentenv": start_agentenv,
    "seahaven": start_seahaven,
}
"""By `protocol`, the function that starts and seeds a server."""

START_SECONDS = 120.0
LAST_CALL_SECONDS = 30.0
"""How long the end of an episode waits for a call that is still running."""
BROKEN_TABLE = "(server)"
"""A server that the agent broke shows as a row added here, which no task can expect or allow."""


class ForeignDeployment:
    """The `Deployment` of a foreign server. Nothing runs between its episodes."""

    def __init__(self, run: RunContext, catalog: Catalog) -> None:
        self.catalog = catalog
        self._run = run

    @classmethod
    async def discover(cls, run: RunContext, task: Task) -> Self:
        """Start the server once, to learn its tools and tables. Raise `Mistakes` for a wrong name."""
        async with _started_server(run.sandboxes, task) as (_, backend):
            try:
                unasked_changes = await backend.poll_changes(final=True)
            except ForeignServerError as error:
                raise YardError(f"The server's state can't be read a second time: {error}.") from error

        if unasked_changes:
            what = f"it changed although nobody called a tool: {change_line(unasked_changes[0])}."
            fix = "Read it without changing it, keep logs out of it, or `ignore` a column under `tables`."
            raise Mistakes([Mistake(("state",), what, fix)])

        seeded = backend.seeded
        return cls(run, Catalog(seeded.info.name, seeded.columns, seeded.info.tools))

    async def prepare(self, task: Task) -> None:
        if task.seed_data.tables:
            fix = "Give the server its seed under `environment.seed`."
            raise task.error([Mistake(("seed",), "only our own environments take rows.", fix)])

    @asynccontextmanager
    async def start(self, task: Task, token: str) -> AsyncIterator["ForeignState"]:
        async with AsyncExitStack() as stack:
            try:
                starting = _started_server(self._run.sandboxes, task)
                sandbox, backend = await stack.enter_async_context(starting)
            except Mistakes as mistakes:
                raise YardError(f"The server could not be seeded this time: {mistakes}") from None

            session = ForeignSession(sandbox, backend, max(task.limits.seconds, task.limits.call_seconds))
            facade = mcp_facade(self._run, token, backend.seeded.info, session.call, session.in_use)
            yield ForeignState(session, await stack.enter_async_context(facade))


@asynccontextmanager
async def _started_server(sandboxes: Sandboxes, task: Task) -> AsyncIterator[tuple[Sandbox, Backend]]:
    """Start and seed a server in a new sandbox, or raise `YardError` with the end of its log."""
    async with launched(sandboxes, task) as launch, AsyncExitStack() as stack:
        try:
            async with awake_timeout(START_SECONDS):
                backend = await stack.enter_async_context(BACKENDS[launch.server.protocol](launch))
        except (ForeignServerError, ClientFailure, MCPError, OSError, ValueError) as error:
            await launch.sandbox.stop()  # Its log is complete only then.
            why = str(error) or f"it was not ready after {START_SECONDS:g} seconds"
            message = f"The server did not start: {why}. {launch.sandbox.last_words}"
            raise YardError(message.strip()) from error
        yield launch.sandbox, backend


class ForeignSession:
    """One episode's calls to a server. They take turns, and the state is read after each for its effect."""

    def __init__(self, sandbox: Sandbox, backend: Backend, request_seconds: float) -> None:
        self.sandbox = sandbox
        self.backend = backend
        self.lost = backend.seeded.process.channel.ended
        self.calls = SerialCalls()
        self._request_seconds = request_seconds
        self._was_used = False
        self._is_hung = False

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Enclose a request of the agent's. From now on a broken server scores 0, as does one that hangs."""
        self._was_used = True
        try:
            async with awake_timeout(self._request_seconds):
                yield
        except TimeoutError:
            self._is_hung = True
            self.backend.seeded.process.channel.close()
            raise MCPError(types.INTERNAL_ERROR, "The server never answered, and was stopped.") from None

    async def call(self, number: int | None, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Make one of the agent's calls, and record what it changed."""
        async with self.calls.turn():
            if self.lost.is_set() or self._is_hung:
                raise episode_is_over()

            was_cancelled = False
            try:
                async with self.in_use():
                    return await self.backend.call(tool, arguments)
            except ForeignServerError as error:
                raise MCPError(types.INTERNAL_ERROR, "The server failed. The call may have run.") from error
            except asyncio.CancelledError:
                was_cancelled = True
                raise
            finally:
                # Don't read the state after a cancellation: the server may be hung.
                changes = [] if was_cancelled or self._is_hung else await self._changes_if_readable()
                self.calls.record(number, changes)

    async def finish(self) -> list[Change]:
        """Take no more calls, and return the net changes.

        A broken server raises `YardError` if the agent never used it, or its provider lost the sandbox.
        """
        self.calls.close()
        problem = await self._read_final_state()
        if problem is None:
            return self.backend.changes()

        await self.sandbox.stop()  # Only then does the provider know why it ended.
        if self.sandbox.fault:
            raise YardError(f"The server's sandbox was lost. {self.sandbox.fault}")
        if not self._was_used:
            raise YardError(f"The server {problem}, before any call. {self.sandbox.last_words}".strip())
        breakage = Change.between(BROKEN_TABLE, {}, None, {"problem": f"it {problem}"})
        return [breakage, *self.backend.changes()]

    async def _changes_if_readable(self) -> list[Change]:
        with suppress(ForeignServerError):  # Only the final reading has to succeed.
            return await self.backend.poll_changes()
        return []

    async def _read_final_state(self) -> str | None:
        """Read the state for the last time. Return what is wrong with the server if that can't be done."""
        try:
            async with awake_timeout(LAST_CALL_SECONDS):
                await race(self.lost.wait(), self.calls.until_idle())
        except TimeoutError:
            self._is_hung = True
        if self._is_hung:
            return "never finished a call"
        if self.lost.is_set():
            return "stopped"

        try:
            await self.backend.poll_changes(final=True)
        except ForeignServerError as error:
            return f"has an unreadable state: {error}"
        return None


class ForeignState:
    """The `EpisodeState` of a foreign server."""

    def __init__(self, session: ForeignSession, tools: Endpoint) -> None:
        self.tools = replace(tools, patience=LAST_CALL_SECONDS)
        self.seed_hash = session.backend.seeded.seed_hash
        self.facts = session.sandbox.facts
        self.lost = session.lost
        self._session = session

    async def effects(self) -> list[Effect]:
        return self._session.calls.take_effects()

    async def finish(self) -> FinalState:
        changes = await self._session.finish()
        return FinalState(changes, self._session.calls.take_effects())

    async def call_aside(self, tool: str, arguments: dict[str, Any]) -> Reply:
        try:
            result = await self._session.call(None, tool, arguments)
        except MCPError as error:
            raise YardError(
                f"The server failed a call of {tool} for the user or the world: {error}"
            ) from error
        reply = as_reply(result)
        reply.changes = self._session.calls.take_effects()[-1].changes  # The agent's have all been read.
        return reply

    async def rows(self) -> dict[str, Sequence[Any]]:
        try:
            tables = await self._session.backend.tables()
        except ForeignServerError:
            return {}  # `finish` has reported it.
        return {name: table.rows for name, table in tables.items()}

    async def query(self, sql: str) -> Finding:
        raise PermanentError("SQL needs one of our own environments, and not a foreign server.")
