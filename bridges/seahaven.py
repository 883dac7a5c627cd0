"""A Seahaven world as a backend. Its change log is folded, so a call costs the same for any fixture."""

import hashlib
import json
import math
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import mcp_types as types

from mcpyard.bridges.backend import (
    SeededServer,
    ServerInfo,
    apply_table_hints,
    check_tool_names,
    seed_by_calls,
)
from mcpyard.bridges.json_lines import JsonLinesClient, inline_program
from mcpyard.bridges.launch import Launch
from mcpyard.bridges.tables import ForeignServerError, StateTable, Tables, changes_between
from mcpyard.changes import Change, Row, canonical, state_hash
from mcpyard.errors import Mistake, Mistakes
from mcpyard.sources import TableHints
from mcpyard.task_keys import DEFAULT_CLOCK

LogRecord = dict[str, Any]
"""One write to a row, with its `table`, its `key`, and the whole row `before` and `after`."""


class SeahavenBackend:
    """A `Backend` for a world that seahaven_driver.py runs."""

    def __init__(
        self, driver: JsonLinesClient, hints: Mapping[str, TableHints], seeded: SeededServer
    ) -> None:
        self.seeded = seeded
        self._driver = driver
        self._hints = hints
        self._log: list[LogRecord] = []

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        return await _call_tool(self._driver, tool, arguments)

    async def poll_changes(self, *, final: bool = False) -> list[Change]:
        records = await self._driver.ask({"op": "log"})
        self._log += records
        return _net_changes(records, self._hints)

    def changes(self) -> list[Change]:
        return _net_changes(self._log, self._hints)

    async def tables(self) -> Tables:
        rows_by_table = await self._driver.ask({"op": "rows"})
        return {name: StateTable(rows) for name, rows in rows_by_table.items()}


@asynccontextmanager
async def start_seahaven(launch: Launch) -> AsyncIterator[SeahavenBackend]:
    """Start an instance of a world in the world's own Python, and seed it."""
    server = launch.server
    process = await launch.spawn(inline_program("seahaven_driver.py"), {"PYTHONDONTWRITEBYTECODE": "1"})
    driver = JsonLinesClient(process.channel, launch.sandbox.is_held_up)
    try:
        world = await driver.ask(_start_request(launch))
    except ForeignServerError as error:
        if process.channel.is_closing():  # The driver died, and didn't just refuse.
            raise
        raise Mistakes([Mistake(("world",), f"Seahaven can't start it: {error}.", "Correct it.")]) from None

    tools = {tool["name"]: _as_mcp_tool(tool) for tool in world["tools"]}
    check_tool_names(server, tools)
    await seed_by_calls(launch, partial(_call_tool, driver))

    origin_hash = hashlib.sha256(canonical(world["origin"])).hexdigest()
    seed_changes = _net_changes(await driver.ask({"op": "log"}), server.tables)
    shown = {name: tool for name, tool in tools.items() if name not in server.hide}
    seeded = SeededServer(
        info=ServerInfo(world["name"], shown),
        seed_hash=state_hash(origin_hash, seed_changes),
        columns=apply_table_hints(server, world["columns"]),
        process=process,
    )
    yield SeahavenBackend(driver, server.tables, seeded)


def _start_request(launch: Launch) -> dict[str, Any]:
    fixture = launch.server.seed.fixture
    now: str | None = launch.clock.isoformat()
    if fixture and launch.clock == DEFAULT_CLOCK:
        now = None  # A fixture has a time of its own, and refuses an earlier one.
    folder = (launch.task_folder / (launch.server.world or "")).resolve()
    return {"op": "start", "folder": str(folder), "fixture": fixture, "now": now}


def _as_mcp_tool(tool: dict[str, Any]) -> dict[str, Any]:
    return {"name": tool["name"], "description": tool["description"], "inputSchema": tool["input_schema"]}


async def _call_tool(driver: JsonLinesClient, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
    answer = await driver.ask({"op": "call", "tool": tool, "arguments": arguments}, timeout=math.inf)
    value = answer.get("value")
    text = json.dumps(answer.get("refusal", value), ensure_ascii=False)
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        structured_content=value if isinstance(value, dict) else None,
        is_error="refusal" in answer,
    )


def _net_changes(records: Sequence[LogRecord], hints: Mapping[str, TableHints]) -> list[Change]:
    """Compare each row as its first record found it with the row as its last record left it."""
    keys: dict[str, list[str]] = {}
    first: dict[str, dict[bytes, Row | None]] = {}
    last: dict[str, dict[bytes, Row | None]] = {}
    for record in records:
        table = record["table"]
        identity = canonical(record["key"])
        keys[table] = list(record["key"])
        first.setdefault(table, {}).setdefault(identity, record["before"])
        last.setdefault(table, {})[identity] = record["after"]

    before = {name: _existing_rows(rows, keys[name]) for name, rows in first.items()}
    after = {name: _existing_rows(rows, keys[name]) for name, rows in last.items()}
    return changes_between(before, after, hints)


def _existing_rows(rows: dict[bytes, Row | None], key: list[str]) -> StateTable:
    return StateTable([row for row in rows.values() if row], key)
