"""Read an MCP server's whole state from the places that its task names: calls, files and a database."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import mcp_types as types

from mcpyard.bridges.backend import ToolCaller, play_calls
from mcpyard.bridges.json_lines import READ_SECONDS, JsonLinesClient, inline_program
from mcpyard.bridges.launch import Launch
from mcpyard.bridges.tables import (
    MAX_STATE_BYTES,
    ForeignServerError,
    StateTable,
    Tables,
    as_table,
    merge_tables,
)
from mcpyard.changes import as_row
from mcpyard.clock import awake_timeout
from mcpyard.sandboxing import Process

StateApi = Callable[[], Awaitable[list[Tables]]]
"""A protocol's own way to read the state, beside the ways that the task names."""

STDIO_EXIT_SECONDS = 5
HTTP_EXIT_SECONDS = 1
"""Only a stdio server exits when its input ends, so an HTTP server gets its signal sooner."""


class StateSources:
    """The places that hold one server's state."""

    def __init__(
        self, launch: Launch, process: Process, call: ToolCaller, state_api: StateApi | None = None
    ) -> None:
        self._launch = launch
        self._process = process
        self._call = call
        self._state_api = state_api
        self._state = launch.server.state
        self._file_reader: JsonLinesClient | None = None

    async def read(self, *, first: bool = False, final: bool = False) -> Tables:
        """Return the whole state, or raise `ForeignServerError`. The final reading may stop the server."""
        parts: list[Tables] = []
        try:
            async with awake_timeout(READ_SECONDS):
                if self._state_api is not None:
                    parts += await self._state_api()
                parts += await self._read_calls(first)
        except TimeoutError:
            raise ForeignServerError(f"it gave no answer in {READ_SECONDS:g} seconds") from None

        if self._state.files or self._state.sqlite:
            if final:
                await self._stop_server()
            parts += await self._read_files()
        return merge_tables(parts)

    async def _read_calls(self, first: bool) -> list[Tables]:
        steps = self._state.calls
        results = await play_calls(steps, partial(self._call_for_one_value, first))

        parts = []
        for step, result in zip(steps, results, strict=True):
            if isinstance(result, dict) and not step.save:
                parts.append({name: as_table(value) for name, value in result.items()})
            else:
                parts.append({step.save or step.tool: as_table(result)})
        return parts

    async def _call_for_one_value(
        self, first: bool, tool: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        """Call a tool, and refuse a list that comes as a text for each entry.

        Python's SDK sends an untyped list in that way, so a list of one entry would look like no list.
        """
        result = await self._call(tool, arguments)
        if result.is_error or result.structured_content is not None:
            return result

        texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
        is_list = len(texts) > 1 and all(text.startswith("{") for text in texts)
        is_empty_list = first and not result.content
        if is_list or is_empty_list:
            fix = "Give the tool a return type, or have it return one object"
            raise ForeignServerError(f"{tool} gave {len(texts)} texts, where one value is needed. {fix}")
        return result

    async def _stop_server(self) -> None:
        """Stop the server, so that what it writes at exit counts."""
        patience = HTTP_EXIT_SECONDS if self._launch.server.url else STDIO_EXIT_SECONDS
        with suppress(OSError):  # If the sandbox dies too, reading the files reports that.
            await self._launch.sandbox.hang_up(self._process, patience)

    async def _read_files(self) -> list[Tables]:
        if self._file_reader is None:
            sandbox = self._launch.sandbox
            argv = [sandbox.python, "-I", "-S", *inline_program("state_reader.py")]
            process = await sandbox.spawn(argv, max_line=MAX_STATE_BYTES)
            self._file_reader = JsonLinesClient(process.channel)

        request = {"files": self._path(self._state.files), "sqlite": self._path(self._state.sqlite)}
        parts = []
        for part in await self._file_reader.ask(request):
            parts.append({name: _table_from_reader(table) for name, table in part.items()})
        return parts

    def _path(self, name: str | None) -> str | None:
        if name is None:
            return None
        return f"{self._launch.state_folder}/{name}"


def _table_from_reader(table: dict[str, Any]) -> StateTable:
    return StateTable([as_row(row) for row in table["rows"]], table["key"], table["columns"])
