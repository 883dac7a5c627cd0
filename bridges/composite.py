"""Several environments behind one gateway: their tools in one list, and their tables in one state."""

import asyncio
import hashlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import mcp_types as types
from mcp import Client

from mcpyard.agent.mcp_client import ClientFailure, connected_over
from mcpyard.bridges.backend import ServerInfo
from mcpyard.bridges.mcp_facade import mcp_facade
from mcpyard.bridges.serial_calls import SerialCalls
from mcpyard.bridges.transports import FailedRequest, over_http
from mcpyard.calls import Effect
from mcpyard.catalog import Catalog
from mcpyard.changes import Change, canonical
from mcpyard.errors import Mistake, PermanentError, Where, YardError, format_path, suggest
from mcpyard.interfaces import Deployment, EpisodeState, FinalState, RunContext
from mcpyard.lost_requests import lost_request_error
from mcpyard.sources import ForeignServer, OwnEnvironment, members
from mcpyard.streams import Endpoint
from mcpyard.task import Task
from mcpyard.verdict import Finding
from mcpyard.waiting import race

Source = OwnEnvironment | ForeignServer
DeployMember = Callable[[Task, Where], Awaitable[Deployment]]
"""Returns the deployment of a member's task, given the member's place in the whole task."""


def member_task(task: Task, source: Source, rows: dict[str, Any]) -> Task:
    """Return the task as one of its environments sees it, with that environment's share of the seed."""
    environment = source.use if isinstance(source, OwnEnvironment) else source
    kept = {"name", "prompt", "clock", "limits"}
    cleared = {key: field.default for key, field in Task.model_fields.items() if key not in kept}
    return task.model_copy(update=cleared | {"environment": environment, "seed": rows})


@dataclass(frozen=True)
class Member:
    """One environment of a composite."""

    where: Where
    prefix: str
    task: Task
    catalog: Catalog
    """With the prefix before each table's name."""
    deployment: Callable[[], Awaitable[Deployment]]
    """Each episode asks anew, so that an environment that was lost is started again."""


class CompositeDeployment:
    """The `Deployment` of a task with several environments, or with one whose tables have a prefix."""

    def __init__(self, run: RunContext, members: Sequence[Member]) -> None:
        self._run = run
        self._members = members
        tables: dict[str, list[str]] = {}
        tools: dict[str, dict[str, Any]] = {}
        for member in members:
            tables |= member.catalog.tables
            tools |= member.catalog.tools
        self.catalog = Catalog("+".join(member.catalog.name for member in members), tables, tools)

    @classmethod
    async def discover(cls, run: RunContext, task: Task, deploy: DeployMember) -> Self:
        """Learn each environment's tools and tables. Raise `InputError` for a clash or a stray seed table."""

        async def discover_member(where: Where, source: Source) -> Member:
            deployment = partial(deploy, member_task(task, source, {}), where)
            catalog = (await deployment()).catalog
            rows = _share_of_seed(task, source, catalog)
            tables = {source.prefix + name: columns for name, columns in catalog.tables.items()}
            return Member(
                where=where,
                prefix=source.prefix,
                task=member_task(task, source, rows),
                catalog=Catalog(catalog.name, tables, catalog.tools),
                deployment=deployment,
            )

        sources = members(task.environment)
        found = await asyncio.gather(*(discover_member(where, source) for where, source in sources))
        _check_names_differ(task, found)
        _check_seed_tables(task, found)
        return cls(run, found)

    async def prepare(self, task: Task) -> None:
        for member in self._members:
            deployment = await member.deployment()
            await deployment.prepare(member.task)

    @asynccontextmanager
    async def start(self, task: Task, token: str) -> AsyncIterator["CompositeState"]:
        async with AsyncExitStack() as stack:
            running = []
            for index, member in enumerate(self._members):
                running.append(await stack.enter_async_context(_started_member(member, f"{token}-{index}")))
            session = CompositeSession(running)
            watching = asyncio.create_task(session.watch_for_loss())
            stack.callback(watching.cancel)

            instructions = [each.client.instructions for each in running if each.client.instructions]
            info = ServerInfo(self.catalog.name, self.catalog.tools, "\n\n".join(instructions) or None)
            tools = await stack.enter_async_context(mcp_facade(self._run, token, info, session.call))
            yield CompositeState(session, tools)


def _share_of_seed(task: Task, source: Source, catalog: Catalog) -> dict[str, Any]:
    """Return the task's seed rows for one environment, under that environment's own table names."""
    if isinstance(source, ForeignServer):
        return {}
    seed = task.seed_data.tables
    return {name: seed[source.prefix + name] for name in catalog.tables if source.prefix + name in seed}


def _check_names_differ(task: Task, members: Sequence[Member]) -> None:
    tools = [(member.where, member.catalog.tools) for member in members]
    tables = [(member.where, member.catalog.tables) for member in members]
    mistakes = [
        *_clashes("tool", tools, "Rename it, or `hide` it in one of them."),
        *_clashes("table", tables, "Give one of them a `prefix`."),
    ]
    if mistakes:
        raise task.error(mistakes)


def _clashes(noun: str, offered: Sequence[tuple[Where, dict[str, Any]]], fix: str) -> Iterator[Mistake]:
    """Yield a mistake for each name that an earlier environment has too."""
    owners: dict[str, Where] = {}
    for where, names in offered:
        for name in names:
            if name in owners:
                yield Mistake(where, f"{format_path(owners[name])} has a {noun} {name!r} too.", fix)
            else:
                owners[name] = where


def _check_seed_tables(task: Task, members: Sequence[Member]) -> None:
    """Raise `InputError` if the seed has rows for a table that no native environment has."""
    seedable: list[str] = []
    for member in members:
        if member.task.own_environment is not None:
            seedable += member.catalog.tables

    what = "no native environment here has this table."
    strays = [name for name in task.seed_data.tables if name not in seedable]
    if strays:
        raise task.seed_data.error([Mistake((name,), what, suggest(name, seedable)) for name in strays])


@dataclass(frozen=True)
class RunningMember:
    """One environment's state in an episode, and a client for its tools."""

    member: Member
    state: EpisodeState
    client: Client
    failures: list[FailedRequest]
    """The client's requests that the environment never answered."""

    def with_prefix(self, changes: list[Change]) -> list[Change]:
        return [replace(change, table=self.member.prefix + change.table) for change in changes]


@asynccontextmanager
async def _started_member(member: Member, token: str) -> AsyncIterator[RunningMember]:
    deployment = await member.deployment()
    async with deployment.start(member.task, token) as state, AsyncExitStack() as stack:
        assert isinstance(state.tools, Endpoint), "a member never runs in this process"
        failures: list[FailedRequest] = []
        url = f"http://localhost{state.tools.path}"
        transport = partial(over_http, state.tools.dial, url, on_outage=failures.append)
        try:
            client = await stack.enter_async_context(connected_over(transport))
        except ClientFailure as error:
            raise YardError(f"{format_path(member.where)} can't be reached: {error}.") from error
        yield RunningMember(member, state, client, failures)


class CompositeSession:
    """One episode's calls to several environments. They take turns, which gives them one order."""

    def __init__(self, running: Sequence[RunningMember]) -> None:
        self.running = running
        self.lost = asyncio.Event()
        self._owners: dict[str, RunningMember] = {}
        for each in running:
            self._owners |= dict.fromkeys(each.member.catalog.tools, each)
        self.calls = SerialCalls()
        self._last_call_number: int | None = None

    async def watch_for_loss(self) -> None:
        """Set `lost` as soon as any environment is lost."""
        await race(*(each.state.lost.wait() for each in self.running))
        self.lost.set()

    async def call(self, number: int | None, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Pass a call to the environment that has the tool, and record what it changed."""
        owner = self._owners[tool]
        async with self.calls.turn():
            self._last_call_number = number
            try:
                return await owner.client.call_tool(tool, arguments)
            finally:
                with suppress(YardError):  # `finish` reports a lost environment.
                    self._record(owner, await owner.state.effects())

    async def finish(self) -> FinalState:
        """Take no more calls, and return the net changes of all environments."""
        self.calls.close()
        changes = []
        fatal_tool = None
        for each in self.running:
            final = await each.state.finish()
            self._record(each, final.effects)
            changes += each.with_prefix(final.changes)
            fatal_tool = fatal_tool or final.fatal_tool

        for each in self.running:
            if each.failures and fatal_tool is None:
                raise lost_request_error(each.failures[0].reason)
        return FinalState(changes, self.calls.take_effects(), fatal_tool)

    def _record(self, owner: RunningMember, effects: list[Effect]) -> None:
        for effect in effects:
            self.calls.record(self._last_call_number, owner.with_prefix(effect.changes), effect.bug)


class CompositeState:
    """The `EpisodeState` of several environments."""

    def __init__(self, session: CompositeSession, tools: Endpoint) -> None:
        first, *others = session.running
        seeds = [[each.member.prefix, each.state.seed_hash] for each in session.running]
        self.tools = replace(tools, patience=math.inf)  # Each environment bounds its own calls.
        self.seed_hash = hashlib.sha256(canonical(seeds)).hexdigest()
        self.facts = first.state.facts | {"others": [each.state.facts for each in others]}
        self.lost = session.lost
        self._session = session

    async def effects(self) -> list[Effect]:
        return self._session.calls.take_effects()

    async def finish(self) -> FinalState:
        return await self._session.finish()

    async def rows(self) -> dict[str, Sequence[Any]]:
        tables = {}
        for each in self._session.running:
            for name, rows in (await each.state.rows()).items():
                tables[each.member.prefix + name] = rows
        return tables

    async def query(self, sql: str) -> Finding:
        raise PermanentError("SQL needs a single native environment, and not a list.")
