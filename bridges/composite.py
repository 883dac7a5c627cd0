"""Several environments behind one gateway: their tools in one list, and their tables in one state."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import mcp_types as types
from mcp import Client, MCPError

from mcpyard.bridges.backend import ServerInfo
from mcpyard.bridges.connection import connected, over_http
from mcpyard.bridges.mcp_facade import front
from mcpyard.bridges.tables import ServerFault
from mcpyard.calls import Effect
from mcpyard.catalog import Catalog
from mcpyard.changes import Change, canonical
from mcpyard.errors import Mistake, Where, YardError, format_path, suggest
from mcpyard.gateway.route import Upstream
from mcpyard.interfaces import Deployment, EpisodeState, FinalState
from mcpyard.task import Task
from mcpyard.waiting import first


@dataclass
class Member:
    where: Where
    prefix: str
    task: Task
    """The task as it would be with this environment alone."""
    deployment: Callable[[], Awaitable[Deployment]]


def alone(task: Task, environment: Any, tables: dict[str, Any]) -> Task:
    """A task with one of its environments, and that one's part of the seed."""
    kept = {"name", "prompt", "clock", "limits"}
    defaults = {key: field.default for key, field in Task.model_fields.items() if key not in kept}
    return task.model_copy(update=defaults | {"environment": environment, "seed": tables})


class SeveralEnvironments:
    catalog: Catalog

    def __init__(self, members: list[Member]) -> None:
        self.lost = asyncio.Event()  # Never set: each episode asks for the members anew.
        self._members = members
        self._owners: dict[str, int] = {}

    async def surveyed(self, task: Task) -> Self:
        deployments = await asyncio.gather(*(member.deployment() for member in self._members))
        catalogs = [deployment.catalog for deployment in deployments]
        tables = [
            {member.prefix + name: columns for name, columns in catalog.tables.items()}
            for member, catalog in zip(self._members, catalogs, strict=True)
        ]
        mistakes = [
            *self._clashes("tool", [c.tools for c in catalogs], "Rename it, or `hide` it in one of them."),
            *self._clashes("table", tables, "Give one of them a `prefix`."),
        ]
        if mistakes:
            raise task.error(mistakes)
        seed = task.seed_data.tables
        seedable: list[str] = []
        for member, names in zip(self._members, tables, strict=True):
            if member.task.own_environment:
                seedable += names
                rows = {name.removeprefix(member.prefix): seed[name] for name in names if name in seed}
                member.task = alone(task, member.task.environment, rows)
        if strays := [name for name in seed if name not in seedable]:
            what = "none of our own environments here has this table."
            raise task.seed_data.error([Mistake((name,), what, suggest(name, seedable)) for name in strays])
        self._owners = {tool: index for index, catalog in enumerate(catalogs) for tool in catalog.tools}
        self.catalog = Catalog(
            "+".join(catalog.name for catalog in catalogs),
            {name: columns for each in tables for name, columns in each.items()},
            {name: tool for catalog in catalogs for name, tool in catalog.tools.items()},
        )
        return self

    def _clashes(self, noun: str, offered: Sequence[dict[str, Any]], fix: str) -> Iterator[Mistake]:
        taken: dict[str, Member] = {}
        for member, names in zip(self._members, offered, strict=True):
            for name in names:
                if (other := taken.setdefault(name, member)) is not member:
                    yield Mistake(member.where, f"{format_path(other.where)} has a {noun} {name!r} too.", fix)

    async def prepare(self, task: Task) -> None:
        for member in self._members:
            await (await member.deployment()).prepare(member.task)

    @asynccontextmanager
    async def episode(self, task: Task, token: str) -> AsyncIterator["JointEpisode"]:
        async with AsyncExitStack() as stack:
            parts = []
            for index, member in enumerate(self._members):
                deployment = await member.deployment()
                live = await stack.enter_async_context(deployment.episode(member.task, f"{token}-{index}"))
                url = f"http://{live.upstream.pool.host}{live.upstream.path}"
                try:
                    client = await stack.enter_async_context(
                        connected(partial(over_http, live.upstream.pool.take, url))
                    )
                except ServerFault as fault:
                    raise YardError(f"{format_path(member.where)} can't be reached: {fault}.") from fault
                parts.append(_Part(member.prefix, live, client))
            joint = JointEpisode(parts, self._owners)
            instructions = "\n\n".join(filter(None, (part.client.instructions for part in parts)))
            offer = ServerInfo(self.catalog.name, self.catalog.tools, instructions or None)
            joint.upstream = await stack.enter_async_context(front(offer, joint.call, token))
            stack.callback(asyncio.create_task(joint.watch()).cancel)
            yield joint


@dataclass
class _Part:
    prefix: str
    live: EpisodeState
    client: Client

    def named(self, changes: list[Change]) -> list[Change]:
        return [replace(change, table=self.prefix + change.table) for change in changes]


class JointEpisode:
    """Calls take turns, which gives them one order over all the environments."""

    upstream: Upstream

    def __init__(self, parts: list[_Part], owners: dict[str, int]) -> None:
        self.seed_hash = hashlib.sha256(canonical([[p.prefix, p.live.seed_hash] for p in parts])).hexdigest()
        self.facts = parts[0].live.facts | {"others": [part.live.facts for part in parts[1:]]}
        self.lost = asyncio.Event()
        self._parts, self._owners = parts, owners
        self._turn = asyncio.Lock()
        self._unread: list[Effect] = []
        self._number: int | None = None
        self._steps = 0
        self._finished = False

    async def watch(self) -> None:
        await first(**{f"part{index}": part.live.lost.wait() for index, part in enumerate(self._parts)})  # type: ignore[arg-type]
        self.lost.set()

    async def call(self, number: int | None, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        part = self._parts[self._owners[tool]]
        async with self._turn:
            if self._finished:
                raise MCPError(types.INVALID_REQUEST, "The episode is over.")
            self._number = number
            try:
                return await part.client.call_tool(tool, arguments)
            finally:
                with suppress(YardError):  # `finish` reports a lost environment.
                    self._note(part, await part.live.effects())

    def _note(self, part: _Part, effects: list[Effect]) -> None:
        for effect in effects:
            self._steps += 1
            self._unread.append(Effect(self._number, self._steps, part.named(effect.changes), effect.bug))

    async def effects(self) -> list[Effect]:
        effects, self._unread = self._unread, []
        return effects

    async def finish(self) -> FinalState:
        self._finished, changes = True, []
        for part in self._parts:
            final = await part.live.finish()
            self._note(part, final.effects)
            changes += part.named(final.changes)
        return FinalState(changes, await self.effects())

    async def state(self) -> dict[str, Sequence[Any]]:
        return {p.prefix + name: rows for p in self._parts for name, rows in (await p.live.state()).items()}
