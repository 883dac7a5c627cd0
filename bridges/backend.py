"""What an episode needs from a foreign server that is running and seeded, whatever its protocol."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import mcp_types as types
from mcp import MCPError

from mcpyard.agent.mcp_client import as_reply
from mcpyard.bridges.connection import ForeignConnection
from mcpyard.bridges.launch import Launch
from mcpyard.bridges.tables import ForeignServerError, Tables, decode_json
from mcpyard.calls import Reply
from mcpyard.catalog import Catalog
from mcpyard.changes import Change
from mcpyard.errors import Mistake, Mistakes, ScriptError, Where, suggest
from mcpyard.sandboxing import Process
from mcpyard.script import Script, Step, play_async
from mcpyard.sources import ForeignServer

ToolCaller = Callable[[str, dict[str, Any]], Awaitable[types.CallToolResult]]
ToolsByName = dict[str, dict[str, Any]]
"""Each tool as `tools/list` describes it."""


@dataclass(frozen=True)
class ServerInfo:
    """What a server shows to the agent."""

    name: str
    tools: ToolsByName
    instructions: str | None = None
    connection: ForeignConnection | None = None
    """Where its resources and prompts come from, if it has any."""


@dataclass(frozen=True)
class SeededServer:
    """What is known about a server once it is seeded."""

    info: ServerInfo
    seed_hash: str
    columns: dict[str, list[str]]
    """Each table's columns."""
    process: Process | None
    """None for a server that was already running."""


class Backend(Protocol):
    """A seeded server. Any method raises `ForeignServerError` if the server or its state is broken."""

    seeded: SeededServer

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult: ...

    async def poll_changes(self, *, final: bool = False) -> list[Change]:
        """Return what has changed in the state since the last poll. A final poll may stop the server."""

    def changes(self) -> list[Change]:
        """Return the net changes from the seed to the last poll."""

    async def tables(self) -> Tables:
        """Return the whole state."""


def check_tool_names(server: ForeignServer, tools: ToolsByName) -> None:
    """Raise `Mistakes` for each tool and argument that the server's keys name, and that it lacks."""
    catalog = Catalog("", {}, tools)
    mistakes: list[Mistake] = []
    for key, calls in (("seed", server.seed.calls), ("state", server.state.calls)):
        for mistake in catalog.call_mistakes(calls, "calls"):
            mistakes.append(mistake._replace(where=(key, *mistake.where)))
    mistakes += _unknown_names("tool", server.hide, tools, ("hide",))

    arguments: list[str] = []
    for tool in tools.values():
        arguments += tool["inputSchema"].get("properties", {})
    if arguments:  # Tools need not declare theirs.
        mistakes += _unknown_names("argument", server.path_arguments, arguments, ("path_arguments",))
    if mistakes:
        raise Mistakes(mistakes)


def apply_table_hints(server: ForeignServer, found: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return each table's columns, with those that the task's `tables` adds and without those it ignores."""
    columns = dict(found)
    mistakes: list[Mistake] = []
    for name, hint in server.tables.items():
        if name not in found and not hint.columns:
            fix = f"{suggest(name, found)} For a table that appears later, give its `columns`."
            mistakes.append(Mistake(("tables", name), f"there is no table {name!r}.", fix))
            continue

        known = list(dict.fromkeys([*found.get(name, []), *hint.columns]))
        if known:  # An empty table may name no columns, and then none can be checked.
            mistakes += _unknown_names("column", hint.key, known, ("tables", name, "key"))
            mistakes += _unknown_names("column", hint.ignore, known, ("tables", name, "ignore"))
            columns[name] = [column for column in known if column not in hint.ignore]

    if mistakes:
        raise Mistakes(mistakes)
    return columns


def _unknown_names(
    noun: str, names: Sequence[str], known: Collection[str], where: Where
) -> Iterator[Mistake]:
    for index, name in enumerate(names):
        if name not in known:
            yield Mistake((*where, index), f"there is no {noun} {name!r}.", suggest(name, known))


async def seed_by_calls(launch: Launch, call: ToolCaller) -> None:
    """Make the calls of `seed.calls`, or raise `Mistakes`."""
    try:
        await play_calls(launch.fill_steps(launch.server.seed.calls), call)
    except ForeignServerError as error:
        what = str(error).rstrip(".") + "."
        raise Mistakes([Mistake(("seed", "calls"), what, "Correct it.")]) from None


async def play_calls(steps: Sequence[Step], call: ToolCaller) -> list[Any]:
    """Make calls of our own, which the agent never sees, and return each one's result."""

    async def call_for_reply(tool: str, arguments: dict[str, Any]) -> Reply:
        try:
            return _unwrap_result(as_reply(await call(tool, arguments)))
        except MCPError as error:
            return Reply(str(error), outcome="protocol_error")

    # Every step saves its result, and the script's reply is the list of them all.
    saving_steps = []
    for index, step in enumerate(steps):
        saving_steps.append(step.model_copy(update={"save": step.save or f"#{index}"}))
    script = Script(calls=saving_steps, reply=[{"$from": step.save} for step in saving_steps])

    try:
        return list(decode_json(await play_async(script, "", call_for_reply)))
    except ScriptError as error:
        raise ForeignServerError(str(error)) from None
    except (RecursionError, ValueError) as error:
        raise ForeignServerError(f"a result can't be read: {error}") from None


def _unwrap_result(reply: Reply) -> Reply:
    """Return the reply without the `{"result": ...}` in which Python servers wrap a plain return value."""
    value = reply.value
    if isinstance(value, dict) and list(value) == ["result"]:
        value = value["result"]
    if not isinstance(value, str):
        return replace(reply, value=value)

    # A string is often JSON text, which `Reply.data` parses. Any other string is read from the content.
    try:
        decode_json(value)
    except ValueError:
        return replace(reply, value=reply.text if value else None)
    return Reply(value)
