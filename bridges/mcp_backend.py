"""Any MCP server as a backend. Its whole state is read after each call, and compared with the last."""

from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, Self

import mcp_types as types
from mcp import Client, MCPError

from mcpyard.agent.mcp_client import connected_over, describe_tools
from mcpyard.bridges.backend import (
    SeededServer,
    ServerInfo,
    ToolsByName,
    apply_table_hints,
    check_tool_names,
    seed_by_calls,
)
from mcpyard.bridges.launch import Launch
from mcpyard.bridges.state_sources import StateApi, StateSources
from mcpyard.bridges.tables import ForeignServerError, Tables, changes_between, hash_tables, known_columns
from mcpyard.bridges.transports import over_http, over_stdio
from mcpyard.changes import Change
from mcpyard.errors import Mistake, Mistakes
from mcpyard.sandboxing import Process
from mcpyard.sources import ForeignServer


class McpBackend:
    """A `Backend` for a server that we hold an MCP session with."""

    def __init__(
        self, server: ForeignServer, client: Client, sources: StateSources, seed: Tables, seeded: SeededServer
    ) -> None:
        self.seeded = seeded
        self._hints = server.tables
        self._client = client
        self._sources = sources
        self._seed = seed
        self._latest = seed

    @classmethod
    async def seed(
        cls,
        launch: Launch,
        process: Process,
        client: Client,
        tools: ToolsByName,
        *,
        state_api: StateApi | None = None,
        also_hidden: Collection[str] = (),
    ) -> Self:
        """Make the task's seed calls and read the state for the first time, or raise `Mistakes`."""
        server = launch.server
        call = partial(_call_tool, client)
        await seed_by_calls(server, call)

        sources = StateSources(launch, process, call, state_api)
        try:
            seed = await sources.read(first=True)
        except ForeignServerError as error:
            raise Mistakes([Mistake(("state",), f"it can't be read: {error}.", "Correct it.")]) from None
        _check_database_exists(server, seed)

        hidden = {*server.hide, *also_hidden}
        shown = {name: tool for name, tool in tools.items() if name not in hidden}
        title = client.server_info.name if client.server_info else "server"
        seeded = SeededServer(
            info=ServerInfo(title, shown, client.instructions, client),
            seed_hash=hash_tables(seed, server.tables),
            columns=_columns(server, seed, tools),
            process=process,
        )
        return cls(server, client, sources, seed, seeded)

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        return await _call_tool(self._client, tool, arguments)

    async def poll_changes(self, *, final: bool = False) -> list[Change]:
        before = self._latest
        self._latest = await self._sources.read(final=final)
        return changes_between(before, self._latest, self._hints)

    def changes(self) -> list[Change]:
        return changes_between(self._seed, self._latest, self._hints)

    async def tables(self) -> Tables:
        return self._latest


@asynccontextmanager
async def start_mcp_server(launch: Launch) -> AsyncIterator[McpBackend]:
    """Start a server, connect to it over stdio or HTTP, and seed it."""
    server = launch.server
    process = await launch.spawn()
    async with AsyncExitStack() as stack:
        if server.url is None:
            transport = partial(over_stdio, process.channel)
        else:
            await stack.enter_async_context(launch.listening(process))
            transport = partial(over_http, launch.dial, launch.fill(server.url))

        client = await stack.enter_async_context(connected_over(transport))
        tools = await checked_tools(server, client)
        yield await McpBackend.seed(launch, process, client, tools)


async def checked_tools(server: ForeignServer, client: Client) -> ToolsByName:
    """Return all of a server's tools, or raise `Mistakes` if the task names one that isn't there."""
    tools = {tool["name"]: tool for tool in await describe_tools(client)}
    check_tool_names(server, tools)
    return tools


async def _call_tool(client: Client, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
    try:
        return await client.call_tool(tool, arguments)
    except (ValueError, RuntimeError) as error:
        text = f"The server's answer to {tool} was not a result. The call may have run."
        raise MCPError(types.INTERNAL_ERROR, text) from error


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
