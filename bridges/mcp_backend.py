"""Any MCP server as a backend. Its whole state is read after each call, and compared with the last."""

from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, Self

import mcp_types as types

from mcpyard.bridges.backend import (
    SeededServer,
    ServerInfo,
    ToolsByName,
    apply_table_hints,
    check_tool_names,
    seed_by_calls,
)
from mcpyard.bridges.connection import ForeignConnection, connection_over
from mcpyard.bridges.launch import Launch
from mcpyard.bridges.state_sources import StateApi, StateSources
from mcpyard.bridges.tables import (
    ForeignServerError,
    Tables,
    changes_between,
    hash_tables,
    known_columns,
    merge_tables,
)
from mcpyard.bridges.transports import FailedRequest, over_http, over_stdio
from mcpyard.changes import Change
from mcpyard.errors import Mistake, Mistakes
from mcpyard.sandboxing import Process
from mcpyard.server_access import with_secrets
from mcpyard.sources import ForeignServer


class McpBackend:
    """A `Backend` for a server that we hold an MCP session with."""

    def __init__(
        self,
        launch: Launch,
        connection: ForeignConnection,
        sources: StateSources,
        seed: Tables,
        seeded: SeededServer,
    ) -> None:
        self.seeded = seeded
        self._launch = launch
        self._hints = launch.server.tables
        self._connection = connection
        self._sources = sources
        self._seed = seed
        self._latest = seed
        self._is_latest_current = True
        connection.after_renewal = self._check_state_survived

    @classmethod
    async def seed(
        cls,
        launch: Launch,
        process: Process | None,
        connection: ForeignConnection,
        tools: ToolsByName,
        *,
        state_api: StateApi | None = None,
        also_hidden: Collection[str] = (),
    ) -> Self:
        """Make the task's seed calls and read the state for the first time, or raise `Mistakes`."""
        server = launch.server
        await seed_by_calls(launch, connection.call_tool)

        sources = StateSources(launch, process, connection, state_api)
        try:
            seed = await sources.read(first=True)
        except ForeignServerError as error:
            raise Mistakes([Mistake(("state",), f"it can't be read: {error}.", "Correct it.")]) from None
        _check_database_exists(server, seed)

        hidden = {*server.hide, *also_hidden}
        shown = {name: tool for name, tool in tools.items() if name not in hidden}
        client = connection.client
        title = client.server_info.name if client.server_info else "server"
        seeded = SeededServer(
            info=ServerInfo(title, shown, client.instructions, connection),
            seed_hash=hash_tables(seed, server.tables),
            columns=_columns(server, seed, tools),
            process=process,
        )
        return cls(launch, connection, sources, seed, seeded)

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            return await self._connection.call_tool(tool, arguments)
        finally:
            self._is_latest_current = False

    async def poll_changes(self, *, final: bool = False) -> list[Change]:
        before = self._latest
        self._latest = await self._sources.read(final=final)
        self._is_latest_current = True
        return changes_between(before, self._latest, self._hints)

    def changes(self) -> list[Change]:
        return changes_between(self._seed, self._latest, self._hints)

    async def tables(self) -> Tables:
        return self._latest

    async def _check_state_survived(self) -> None:
        """Report a fault unless a new session shows the old one's state. A server may keep it there."""
        state = self._launch.server.state
        if not state.calls and not state.resources:
            return

        if self._is_latest_current:
            self._is_latest_current = False  # If this session expires too, don't start another check.
            after = merge_tables(await self._sources.read_session())
            before = {name: table for name, table in self._latest.items() if name in after}
            if not changes_between(before, after, self._hints):
                self._is_latest_current = True
                return
        self._launch.faults.append(FailedRequest("its session expired, and the state may have gone with it"))


@asynccontextmanager
async def start_mcp_server(launch: Launch) -> AsyncIterator[McpBackend]:
    """Start a server unless it is already running, connect to it over stdio or HTTP, and seed it."""
    server = launch.server
    headers = {name: with_secrets(value).strip() for name, value in server.headers.items()}
    over_url = partial(over_http, launch.dial, launch.fill(server.url or ""), headers)

    async with AsyncExitStack() as stack:
        process = None
        if server.running_at:
            transport = partial(over_url, launch.faults.append)
        elif server.url is None:
            process = await launch.spawn()
            transport = partial(over_stdio, process.channel)
        else:
            process = await launch.spawn()
            await stack.enter_async_context(launch.listening(process))
            transport = over_url

        connection = await stack.enter_async_context(connection_over(transport))
        tools = await checked_tools(server, connection)
        yield await McpBackend.seed(launch, process, connection, tools)


async def checked_tools(server: ForeignServer, connection: ForeignConnection) -> ToolsByName:
    """Return all of a server's tools, or raise `Mistakes` if the task names one that isn't there."""
    tools = {tool["name"]: tool for tool in await connection.tools()}
    check_tool_names(server, tools)
    return tools


def _check_database_exists(server: ForeignServer, seed: Tables) -> None:
    """Raise `Mistakes` if `state.sqlite` names no file, unless the task declares tables that come later."""
    is_missing = server.state.sqlite is not None and "sqlite_schema" not in seed
    comes_later = any(hint.columns for name, hint in server.tables.items() if name not in seed)
    if is_missing and not comes_later:
        fix = "Check the name. If it appears later, list its tables' `columns` under `tables`."
        raise Mistakes([Mistake(("state", "sqlite"), "the seeded server has no such file.", fix)])


def _columns(server: ForeignServer, seed: Tables, tools: ToolsByName) -> dict[str, list[str]]:
    declared = _columns_in_output_schemas(server, tools)
    found = {name: known_columns(table, declared.get(name, [])) for name, table in seed.items()}
    return apply_table_hints(server, found)


def _columns_in_output_schemas(server: ForeignServer, tools: ToolsByName) -> dict[str, list[str]]:
    """Return the columns that the tools of `state.calls` declare. An empty table has no row to show them."""
    declared = {}
    for step in server.state.calls:
        fields = tools[step.tool].get("outputSchema", {}).get("properties", {})
        for name, field in fields.items():
            table = name
            if name == "result":  # A wrapped list is one table, named after its call.
                table = step.save or step.tool
            match field:
                case {"items": {"properties": dict(columns)}}:
                    declared[table] = list(columns)
    return declared
