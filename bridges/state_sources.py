"""Read an MCP server's whole state from where its task says: calls, resources, a command and files."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import mcp_types as types
from mcp import MCPError

from mcpyard.bridges.backend import play_calls
from mcpyard.bridges.connection import ForeignConnection
from mcpyard.bridges.json_lines import READ_SECONDS, JsonLinesClient, inline_program
from mcpyard.bridges.launch import Launch
from mcpyard.bridges.tables import (
    MAX_STATE_BYTES,
    ForeignServerError,
    StateTable,
    Tables,
    as_table,
    decode_json,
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
        self,
        launch: Launch,
        process: Process | None,
        connection: ForeignConnection,
        state_api: StateApi | None = None,
    ) -> None:
        self._launch = launch
        self._process = process
        self._connection = connection
        self._state_api = state_api
        self._state = launch.server.state
        self._file_reader: JsonLinesClient | None = None

    async def read(self, *, first: bool = False, final: bool = False) -> Tables:
        """Return the whole state, or raise `ForeignServerError`. The final reading may stop the server."""
        parts: list[Tables] = []
        try:
            async with awake_timeout(READ_SECONDS, self._launch.sandbox.is_held_up):
                if self._state_api is not None:
                    parts += await self._state_api()
                parts += await self.read_session(first=first)
                if self._state.command:
                    parts.append(await self._read_command())
                if final and self._launch.server.url:  # Over HTTP, a session can die while its process lives.
                    await self._connection.check_alive()
        except TimeoutError:
            raise ForeignServerError(f"it gave no answer in {READ_SECONDS:g} seconds") from None

        if self._state.files or self._state.sqlite:
            if final:
                await self._stop_server()
            parts += await self._read_files()
        return merge_tables(parts)

    async def read_session(self, *, first: bool = False) -> list[Tables]:
        """Return the parts of the state that are read through the MCP session."""
        parts = await self._read_calls(first)
        for name, uri in self._state.resources.items():
            parts.append({name: as_table(await self._read_resource(uri))})
        return parts

    async def _read_resource(self, uri: str) -> Any:
        """Return a resource's value: what its text says if that is JSON, or else the text or the base64."""
        address = uri.replace("{state}", self._launch.state_folder)
        try:
            result = await self._connection.send(lambda client: client.read_resource(address))
        except MCPError as error:
            raise ForeignServerError(f"{uri} can't be read: {error}") from None
        except (ValueError, RuntimeError):
            raise ForeignServerError(f"the answer for {uri} was not a resource") from None

        match result.contents:
            case [types.BlobResourceContents(blob=blob)]:
                return blob
            case [types.TextResourceContents(text=text)]:
                with suppress(ValueError):
                    return decode_json(text)
                return text
        raise ForeignServerError(f"{uri} has {len(result.contents)} contents, where one is needed")

    async def _read_command(self) -> Tables:
        output = await self._launch.run(self._state.command)
        with suppress(ValueError):
            match decode_json(output):
                case dict(fields):
                    return {name: as_table(value) for name, value in fields.items()}
        raise ForeignServerError(
            f"{self._state.command[0]} must print one JSON object, with a field for each table"
        )

    async def _read_calls(self, first: bool) -> list[Tables]:
        steps = self._launch.fill_steps(self._state.calls)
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
        result = await self._connection.call_tool(tool, arguments)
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
        assert self._process is not None, "only a server that we start has files"
        patience = HTTP_EXIT_SECONDS if self._launch.server.url else STDIO_EXIT_SECONDS
        with suppress(OSError):  # If the sandbox dies too, reading the files reports that.
            await self._launch.sandbox.hang_up(self._process, patience)

    async def _read_files(self) -> list[Tables]:
        if self._file_reader is None:
            sandbox = self._launch.sandbox
            argv = [sandbox.python, "-I", "-S", *inline_program("state_reader.py")]
            process = await sandbox.spawn(argv, max_line=MAX_STATE_BYTES)
            self._file_reader = JsonLinesClient(process.channel, sandbox.is_held_up)

        request = {
            "files": self._path(self._state.files),
            "sqlite": self._path(self._state.sqlite),
            "exclude": self._state.exclude,
        }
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
