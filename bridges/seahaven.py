"""A Seahaven world as a backend. Its change log is folded, so a call costs the same for any fixture."""

import hashlib
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

import mcp_types as types

from mcpyard.bridges import backend
from mcpyard.bridges.launch import Helper, Launch
from mcpyard.bridges.tables import ServerFault, Table, Tables, changes_between
from mcpyard.changes import Change, Row, canonical, state_hash
from mcpyard.errors import Mistake, Mistakes
from mcpyard.task import DEFAULT_CLOCK


class SeahavenBackend:
    offer: backend.ServerInfo
    seed_hash: str
    columns: dict[str, list[str]]

    def __init__(self, launch: Launch) -> None:
        self._launch, self._server, self._driver = launch, launch.server, Helper(launch.process)
        self._log: list[dict[str, Any]] = []

    async def seed(self, clock: datetime) -> None:
        server = self._server
        # A fixture has a time of its own, and refuses an earlier one.
        now = None if server.seed.fixture and clock == DEFAULT_CLOCK else clock.isoformat()
        folder = str((self._launch.folder / (server.world or "")).resolve())
        try:
            world = await self._driver.ask(op="start", folder=folder, fixture=server.seed.fixture, now=now)
        except ServerFault as fault:
            if self._launch.process.channel.is_closing():
                raise
            raise Mistakes(
                [Mistake(("world",), f"Seahaven can't start it: {fault}.", "Correct it.")]
            ) from None
        tools = {
            t["name"]: {"name": t["name"], "description": t["description"], "inputSchema": t["input_schema"]}
            for t in world["tools"]
        }
        backend.check_names(server, tools)
        await backend.seed_by_calls(server, self.call)
        self.seed_hash = state_hash(hashlib.sha256(canonical(world["origin"])).hexdigest(), await self.look())
        self._log.clear()
        self.columns = backend.shaped_columns(server, world["columns"])
        self.offer = backend.ServerInfo(
            world["name"], {n: t for n, t in tools.items() if n not in server.hide}
        )

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        answer = await self._driver.ask(None, op="call", tool=tool, arguments=arguments)
        value = answer.get("value")
        return types.CallToolResult(
            content=[types.TextContent(text=json.dumps(answer.get("refusal", value), ensure_ascii=False))],
            structured_content=value if isinstance(value, dict) else None,
            is_error="refusal" in answer,
        )

    async def look(self, *, last: bool = False) -> list[Change]:
        records = await self._driver.ask(op="log")
        self._log += records
        return self._folded(records)

    def changes(self) -> list[Change]:
        return self._folded(self._log)

    async def state(self) -> Tables:
        return {name: Table(rows) for name, rows in (await self._driver.ask(op="rows")).items()}

    def _folded(self, records: list[dict[str, Any]]) -> list[Change]:
        """Each row as its first record found it, against the row as its last record left it."""
        first: dict[str, dict[bytes, Row | None]] = {}
        last: dict[str, dict[bytes, Row | None]] = {}
        keys = {record["table"]: list(record["key"]) for record in records}
        for record in records:
            first.setdefault(record["table"], {}).setdefault(canonical(record["key"]), record["before"])
            last.setdefault(record["table"], {})[canonical(record["key"])] = record["after"]
        before, after = (
            {name: Table(list(filter(None, rows.values())), keys[name]) for name, rows in side.items()}
            for side in (first, last)
        )
        return changes_between(before, after, self._server.tables)


@asynccontextmanager
async def seahaven_backend(launch: Launch, clock: datetime) -> AsyncIterator[SeahavenBackend]:
    await launch.start(*Helper.arguments("seahaven_driver.py"), PYTHONDONTWRITEBYTECODE="1")
    world = SeahavenBackend(launch)
    await world.seed(clock)
    yield world
