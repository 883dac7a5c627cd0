"""What an episode needs from a foreign server that is running and seeded, whatever it speaks."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import mcp_types as types
from mcp import Client, MCPError

from mcpyard.bridges.tables import ServerFault, Tables, decode
from mcpyard.catalog import Catalog
from mcpyard.changes import Change
from mcpyard.errors import Mistake, Mistakes, ScriptError, suggest
from mcpyard.script import Answer, Script, Step, play
from mcpyard.sources import ForeignServer

Caller = Callable[[str, dict[str, Any]], Awaitable[types.CallToolResult]]


@dataclass(frozen=True)
class ServerInfo:
    """What a server shows to the agent."""

    name: str
    tools: dict[str, dict[str, Any]]
    instructions: str | None = None
    client: Client | None = None
    """Where its resources and prompts come from, if it has any."""


class Backend(Protocol):
    """Any method raises `ServerFault` if the server or its state is broken."""

    offer: ServerInfo
    seed_hash: str
    columns: dict[str, list[str]]

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult: ...

    async def look(self, *, last: bool = False) -> list[Change]:
        """What has changed since the look before."""

    def changes(self) -> list[Change]:
        """The net changes from the seed to the latest look."""

    async def state(self) -> Tables: ...


def check_names(server: ForeignServer, tools: dict[str, dict[str, Any]]) -> None:
    catalog = Catalog("", {}, tools)
    mistakes = [
        Mistake((key, *where), what, fix)
        for key, calls in (("seed", server.seed.calls), ("state", server.state.calls))
        for where, what, fix in catalog.call_mistakes(calls, "calls")
    ]
    mistakes += _unknown("tool", server.hide, tools, "hide")
    if mistakes:
        raise Mistakes(mistakes)


def shaped_columns(server: ForeignServer, found: dict[str, list[str]]) -> dict[str, list[str]]:
    """Each table's columns, with what the task's `tables` adds and ignores. None are listed if unknown."""
    columns, mistakes = dict(found), []
    for name, shape in server.tables.items():
        if name not in found and not shape.columns:
            fix = f"{suggest(name, found)} For a table that appears later, give its `columns`."
            mistakes.append(Mistake(("tables", name), f"there is no table {name!r}.", fix))
        elif known := list(dict.fromkeys([*found.get(name, []), *shape.columns])):
            mistakes += _unknown("column", shape.key, known, "tables", name, "key")
            mistakes += _unknown("column", shape.ignore, known, "tables", name, "ignore")
            columns[name] = [column for column in known if column not in shape.ignore]
    if mistakes:
        raise Mistakes(mistakes)
    return columns


def _unknown(noun: str, names: Sequence[str], known: Collection[str], *where: str) -> Iterator[Mistake]:
    for index, name in enumerate(names):
        if name not in known:
            yield Mistake((*where, index), f"there is no {noun} {name!r}.", suggest(name, known))


async def play_calls(steps: Sequence[Step], call: Caller) -> list[Any]:
    """Make calls of our own, which the agent never sees, and return each one's result."""
    named = [step.model_copy(update={"save": step.save or f"#{index}"}) for index, step in enumerate(steps)]
    player = play(Script(calls=named, reply=[{"$from": step.save} for step in named]), "")
    try:
        request = next(player)
        while True:
            try:
                answer = answer_of(await call(*request))
            except MCPError as error:
                answer = Answer(str(error), failed=True)
            request = player.send(answer)
    except StopIteration as finished:
        return list(json.loads(finished.value))
    except ScriptError as error:
        raise ServerFault(str(error)) from None


async def seed_by_calls(server: ForeignServer, call: Caller) -> None:
    try:
        await play_calls(server.seed.calls, call)
    except ServerFault as error:
        raise Mistakes([Mistake(("seed", "calls"), f"{error}".rstrip(".") + ".", "Correct it.")]) from None


def answer_of(result: types.CallToolResult) -> Answer:
    text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
    if result.is_error:
        return Answer(text, failed=True)
    value = result.structured_content
    # Python servers wrap a plain return value, which is often JSON text, as {"result": ...}.
    if isinstance(value, dict) and list(value) == ["result"]:
        value = value["result"]
    try:
        return Answer(decode(value or text) if isinstance(value, str | None) else value)
    except ValueError:
        return Answer(text)
