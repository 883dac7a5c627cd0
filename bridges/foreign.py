"""Someone else's server as a deployment. Each episode gets a fresh one, or a turn on one that is running."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

from mcp import MCPError

from mcpyard.agent.mcp_client import ClientFailure, as_reply
from mcpyard.bridges.agentenv import start_agentenv
from mcpyard.bridges.backend import Backend
from mcpyard.bridges.foreign_session import LAST_CALL_SECONDS, ForeignSession, StartSession
from mcpyard.bridges.launch import Launch, launched, server_of
from mcpyard.bridges.mcp_backend import start_mcp_server
from mcpyard.bridges.mcp_facade import mcp_facade
from mcpyard.bridges.running_server import RunningServer
from mcpyard.bridges.seahaven import start_seahaven
from mcpyard.bridges.tables import ForeignServerError
from mcpyard.bridges.transports import FailedRequest
from mcpyard.calls import Effect, Reply
from mcpyard.catalog import Catalog
from mcpyard.clock import awake_timeout
from mcpyard.errors import Mistake, Mistakes, PermanentError, YardError
from mcpyard.grader.wording import change_line
from mcpyard.interfaces import FinalState, RunContext
from mcpyard.sandboxing import Sandboxes
from mcpyard.server_access import is_header_text, secrets_in
from mcpyard.sources import ForeignServer
from mcpyard.streams import Endpoint
from mcpyard.task import Task
from mcpyard.verdict import Finding

BACKENDS: dict[str, Callable[[Launch], AbstractAsyncContextManager[Backend]]] = {
    "mcp": start_mcp_server,
    "agentenv": start_agentenv,
    "seahaven": start_seahaven,
}
"""By `protocol`, the function that starts and seeds a server."""

START_SECONDS = 120.0


class ForeignDeployment:
    """The `Deployment` of a foreign server. Nothing runs between its episodes."""

    def __init__(self, run: RunContext, catalog: Catalog) -> None:
        self.catalog = catalog
        self._run = run

    @classmethod
    async def discover(cls, run: RunContext, task: Task) -> Self:
        """Start the server once, to learn its tools and tables. Raise `Mistakes` for a wrong name."""
        async with (
            _turn(run, task) as running_server,
            _started_server(run.sandboxes, task, running_server) as (_, backend),
        ):
            try:
                unasked_changes = await backend.poll_changes(final=True)
            except ForeignServerError as error:
                what = f"The server's state can't be read a second time: {error}."
                raise YardError(run.sandboxes.mask(what)) from None
            if not unasked_changes:
                await _check_seed_hash(server_of(task), backend)

        if unasked_changes:
            change = run.sandboxes.mask(unasked_changes[0])
            what = f"it changed although nobody called a tool: {change_line(change)}."
            fix = "Read it without changing it, keep logs out of it, or `ignore` a column under `tables`."
            raise Mistakes([Mistake(("state",), what, fix)])

        seeded = backend.seeded
        return cls(run, Catalog(seeded.info.name, seeded.columns, seeded.info.tools))

    async def prepare(self, task: Task) -> None:
        if task.seed_data.tables:
            fix = "Give the server its seed under `environment.seed`."
            raise task.error([Mistake(("seed",), "only native environments take rows.", fix)])

    @asynccontextmanager
    async def start(self, task: Task, token: str) -> AsyncIterator["ForeignState"]:
        async with _turn(self._run, task) as running_server:
            start_session = partial(self._session, task, running_server)
            async with start_session() as session:
                info = session.backend.seeded.info
                async with mcp_facade(self._run, token, info, session.call, session.read) as tools:
                    try:
                        yield ForeignState(session, tools, start_session)
                    finally:
                        session.abandon_open_requests()  # Closing the facade would cancel them.

    @asynccontextmanager
    async def _session(
        self, task: Task, running_server: RunningServer | None
    ) -> AsyncIterator[ForeignSession]:
        """Give a session with a server that is in the task's starting state."""
        async with AsyncExitStack() as stack:
            try:
                starting = _started_server(self._run.sandboxes, task, running_server)
                launch, backend = await stack.enter_async_context(starting)
                await _check_seed_hash(launch.server, backend)
            except Mistakes as mistakes:
                raise YardError(f"The server could not be seeded this time: {mistakes}") from None

            session = ForeignSession(launch, backend, max(task.limits.seconds, task.limits.call_seconds))
            try:
                yield session
            finally:
                if running_server is not None and session.is_hung:
                    running_server.has_stuck_call = True


@asynccontextmanager
async def _turn(run: RunContext, task: Task) -> AsyncIterator[RunningServer | None]:
    """Wait for the task's server if it is one that is already running, and give that."""
    address = server_of(task).running_at
    if address is None:
        yield None
        return
    server = await RunningServer.of(run, address)
    async with server.turn():
        yield server


@asynccontextmanager
async def _started_server(
    sandboxes: Sandboxes, task: Task, running_server: RunningServer | None
) -> AsyncIterator[tuple[Launch, Backend]]:
    """Start and seed a server in a new sandbox. Raise `Mistakes`, or `YardError` with the end of its log."""
    server = server_of(task)
    if mistakes := list(_secret_mistakes(server)):
        raise Mistakes(mistakes)
    sandboxes.mask.add(secrets_in([*server.headers.values(), *server.env.values()]))

    async with launched(sandboxes, task) as launch, AsyncExitStack() as stack:
        if running_server is not None:
            stack.callback(_note_stuck_requests, running_server, launch)
        try:
            async with awake_timeout(START_SECONDS, launch.sandbox.is_held_up):
                if server.seed.command:
                    await launch.run(server.seed.command)
                backend = await stack.enter_async_context(BACKENDS[server.protocol](launch))
        except Mistakes as wrong:
            if launch.faults:
                raise YardError(sandboxes.mask(await _start_failure(launch, ""))) from None
            raise Mistakes(sandboxes.mask(await _with_last_words(launch, wrong.found))) from None
        except (ForeignServerError, ClientFailure, MCPError, OSError, ValueError) as error:
            why = str(error) or f"it was not ready after {START_SECONDS:g} seconds"
            if isinstance(error, TimeoutError):
                launch.faults.append(FailedRequest(why, may_still_run=True))
            raise YardError(sandboxes.mask(await _start_failure(launch, why))) from error
        yield launch, backend


def _note_stuck_requests(running_server: RunningServer, launch: Launch) -> None:
    """Keep later episodes off a server that may yet carry out a request of this one."""
    if any(fault.may_still_run for fault in launch.faults):
        running_server.has_stuck_call = True


async def _start_failure(launch: Launch, why: str) -> str:
    """Return why a server didn't start, with the end of its log. An outage explains all that followed it."""
    await launch.stop()
    if launch.faults:
        why = launch.faults[0].reason
    what = "The server did not start"
    if launch.server.running_at:
        what = f"The server at {launch.server.running_at} could not be reset"
    return f"{what}: {why}. {launch.sandbox.last_words}".strip()


async def _with_last_words(launch: Launch, mistakes: list[Mistake]) -> list[Mistake]:
    """Add the end of the log to a mistake in `state`, because a command says what is wrong there."""
    first = mistakes[0]
    if first.where != ("state",) or not launch.server.state.command:
        return mistakes
    await launch.stop()
    return [first._replace(fix=f"{first.fix} {launch.sandbox.last_words}".strip())]


def _secret_mistakes(server: ForeignServer) -> Iterator[Mistake]:
    """Yield each secret that isn't set, or that its header can't carry."""
    for key, texts in (("headers", server.headers), ("env", server.env)):
        for entry, text in texts.items():
            for name, value in secrets_in([text]).items():
                if not value:
                    yield Mistake((key, entry), f"the variable {name} is not set.", "Export it first.")
                elif key == "headers" and not is_header_text(value):
                    yield Mistake((key, entry), f"{name} is not printable ASCII.", "Check its value.")


async def _check_seed_hash(server: ForeignServer, backend: Backend) -> None:
    """Raise `Mistakes` unless the seeded state has `seed.hash`, which a running server must give.

    Comparing with this run's first reset would miss what an earlier run has left behind.
    """
    found = backend.seeded.seed_hash
    is_optional = server.seed.hash is None and not server.running_at
    if is_optional or server.seed.hash == found:
        return

    tables = await backend.tables()
    sizes = ", ".join(f"{name}: {len(table.rows)}" for name, table in tables.items())
    if server.seed.hash is None:
        what = f"each reset of a running server is checked against a hash. Its tables' rows are now {sizes}."
        raise Mistakes(
            [Mistake(("seed",), what, f'If that is the right start, add `seed.hash = "{found}"`.')]
        )
    what = f"the seeded state has another hash, {found}. Its tables' rows are {sizes}."
    fix = "Make the seed undo all that an agent can do. Change the hash only if you changed the seed."
    raise Mistakes([Mistake(("seed", "hash"), what, fix)])


class ForeignState:
    """The `EpisodeState` of a foreign server."""

    def __init__(self, session: ForeignSession, tools: Endpoint, start_again: StartSession) -> None:
        self.tools = replace(tools, patience=LAST_CALL_SECONDS)
        self.seed_hash = session.backend.seeded.seed_hash
        self.facts = session.sandbox.facts
        if session.server.running_at:
            self.facts = self.facts | {"running_server": str(session.server.running_at)}
        self.lost = session.lost
        self._session = session
        self._start_again = start_again

    async def effects(self) -> list[Effect]:
        return self._session.calls.take_effects()

    async def finish(self) -> FinalState:
        changes = await self._session.finish(self._start_again)
        return FinalState(changes, self._session.calls.take_effects())

    async def call_aside(self, tool: str, arguments: dict[str, Any]) -> Reply:
        try:
            result = await self._session.call(None, tool, arguments, is_aside=True)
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
        raise PermanentError("SQL needs a native environment, and not a foreign server.")
