"""Any MCP server as a backend. Its whole state is read after each call, and compared with the last."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

import mcp_types as types
from mcp import Client, MCPError

from mcpyard.bridges import backend
from mcpyard.bridges.agentenv import DataPlane
from mcpyard.bridges.connection import connected, http_client, list_tools, over_http, over_stdio
from mcpyard.bridges.launch import READ_SECONDS, Helper, Launch
from mcpyard.bridges.tables import (
    MAX_STATE_BYTES,
    ServerFault,
    Table,
    Tables,
    as_row,
    as_table,
    changes_between,
    joined,
    known_columns,
    visible_rows,
)
from mcpyard.changes import Change, canonical
from mcpyard.errors import Mistake, Mistakes


class McpBackend:
    offer: backend.ServerInfo
    seed_hash: str
    columns: dict[str, list[str]]
    _seed: Tables
    _now: Tables

    def __init__(self, launch: Launch, client: Client, plane: DataPlane | None) -> None:
        self._launch, self._server, self._client, self._plane = launch, launch.server, client, plane
        self._reader: Helper | None = None

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            return await self._client.call_tool(tool, arguments)
        except (ValueError, RuntimeError) as error:
            text = f"The server's answer to {tool} was not a result. The call may have run."
            raise MCPError(types.INTERNAL_ERROR, text) from error

    async def look(self, *, last: bool = False) -> list[Change]:
        before, self._now = self._now, await self._read(last=last)
        return changes_between(before, self._now, self._server.tables)

    def changes(self) -> list[Change]:
        return changes_between(self._seed, self._now, self._server.tables)

    async def state(self) -> Tables:
        return self._now

    async def seed(self) -> None:
        server, client = self._server, self._client
        tools = await list_tools(client)
        backend.check_names(server, tools)
        if self._plane:
            await self._plane.seed()
        await backend.seed_by_calls(server, self.call)
        if server.state.files or server.state.sqlite:
            argv = [self._launch.sandbox.box.python, "-I", "-S", *Helper.arguments("state_reader.py")]
            self._reader = Helper(await self._launch.sandbox.spawn(argv, max_line=MAX_STATE_BYTES))
        try:
            self._seed = self._now = await self._read(seeding=True)
        except ServerFault as fault:
            raise Mistakes([Mistake(("state",), f"it can't be read: {fault}.", "Correct it.")]) from None
        self.columns, self.seed_hash = self._seeded_columns(tools), self._seeded_hash()
        hidden = {
            *server.hide,
            *(name for name, tool in tools.items() if self._plane and self._plane.hides(tool)),
        }
        shown = {name: tool for name, tool in tools.items() if name not in hidden}
        title = client.server_info.name if client.server_info else "server"
        self.offer = backend.ServerInfo(title, shown, client.instructions, client)

    def _seeded_columns(self, tools: dict[str, dict[str, Any]]) -> dict[str, list[str]]:
        server, promised = self._server, dict(self._promised_columns(tools))
        is_foreseen = any(shape.columns for name, shape in server.tables.items() if name not in self._seed)
        if server.state.sqlite and "sqlite_schema" not in self._seed and not is_foreseen:
            fix = "Check the name. If it appears later, list its tables' `columns` under `tables`."
            raise Mistakes([Mistake(("state", "sqlite"), "the seeded server has no such file.", fix)])
        found = {name: known_columns(table, promised.get(name, [])) for name, table in self._seed.items()}
        return backend.shaped_columns(server, found)

    def _seeded_hash(self) -> str:
        shapes, tables = self._server.tables, self._seed.items()
        rows = (canonical([name, row]) for name, t in tables for row in visible_rows(t, shapes.get(name)))
        return hashlib.sha256(b"\n".join(sorted(rows))).hexdigest()

    async def _read(self, *, seeding: bool = False, last: bool = False) -> Tables:
        state = self._server.state
        try:
            async with asyncio.timeout(READ_SECONDS):
                parts = await self._plane.read() if self._plane else []
                results = await backend.play_calls(state.calls, partial(self._call_for_state, seeding))
        except TimeoutError:
            raise ServerFault(f"it gave no answer in {READ_SECONDS:g} seconds") from None
        for step, result in zip(state.calls, results, strict=True):
            fields = (
                result if isinstance(result, dict) and not step.save else {step.save or step.tool: result}
            )
            parts.append({name: as_table(value) for name, value in fields.items()})
        if self._reader:
            if last:  # What it has yet to write, it writes as it stops.
                with suppress(OSError):  # If it takes its sandbox with it, the reader says so.
                    patience = 1 if self._server.url else 5  # Only a stdio server ends with its input.
                    await self._launch.sandbox.hang_up(self._launch.process, patience)
            places = {"files": state.files, "sqlite": state.sqlite}
            paths = {kind: path and f"{self._launch.state}/{path}" for kind, path in places.items()}
            parts += [
                {
                    name: Table(list(map(as_row, t["rows"])), t["key"], t["columns"])
                    for name, t in part.items()
                }
                for part in await self._reader.ask(**paths)
            ]
        return joined(*parts)

    async def _call_for_state(
        self, seeding: bool, tool: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        """Python's SDK sends an untyped list as a text for each entry, so a list of one looks like none."""
        result = await self.call(tool, arguments)
        texts = [each.text for each in result.content if isinstance(each, types.TextContent)]
        is_list = len(texts) > 1 and all(text.startswith("{") for text in texts)
        is_unclear = is_list or (seeding and not result.content)
        if is_unclear and result.structured_content is None and not result.is_error:
            fix = "Give the tool a return type, or have it return one object"
            raise ServerFault(f"{tool} gave {len(texts)} texts, where one value is needed. {fix}")
        return result

    def _promised_columns(self, tools: dict[str, dict[str, Any]]) -> Iterator[tuple[str, list[str]]]:
        """An output schema names the columns of a table that is still empty."""
        for step in self._server.state.calls:
            for name, field in tools[step.tool].get("outputSchema", {}).get("properties", {}).items():
                match field:
                    case {"items": {"properties": dict(columns)}}:
                        yield (step.save or step.tool if name == "result" else name), list(columns)


@asynccontextmanager
async def mcp_backend(launch: Launch) -> AsyncIterator[McpBackend]:
    server, plane = launch.server, None
    is_agentenv = server.protocol == "agentenv"
    await launch.start(**({"MCP_HOST": "127.0.0.1", "MCP_PORT": "{port}"} if is_agentenv else {}))
    async with AsyncExitStack() as stack:
        if server.url or is_agentenv:
            stack.callback(asyncio.create_task(launch.discard_output()).cancel)
            await launch.until_it_listens()
            url = launch.fill(server.url or "http://127.0.0.1:{port}")
            if is_agentenv:
                plane = DataPlane(launch, await stack.enter_async_context(http_client(launch.dial)))
                url = await plane.read_card(url)
            transport = partial(over_http, launch.dial, url)
        else:
            transport = partial(over_stdio, launch.process.channel)
        started = McpBackend(launch, await stack.enter_async_context(connected(transport)), plane)
        await started.seed()
        yield started
