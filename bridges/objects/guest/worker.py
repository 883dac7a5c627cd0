"""The program that holds the episodes of one objects environment, or of one benchmark.

It speaks the control channel of our own environments, so `SandboxedState` drives it and assigns blame alike.
"""

import asyncio
import dataclasses
import importlib
import json
import random
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcpyard.bridges.objects.guest.adapters import LoadedBenchmark
from mcpyard.bridges.objects.guest.calling import call_tool, describe_tool, tools_of
from mcpyard.bridges.objects.guest.state import ObjectState
from mcpyard.calls import Effect, Reply
from mcpyard.deadline import interrupt_slow_tools, run_import
from mcpyard.env_server.control import Control
from mcpyard.errors import YardError
from mcpyard.objects import ObjectEnvironment

_QUIET_OPERATIONS = {"effects", "finish", "state", "close"}
"""These run none of the user's code, so they can't be what ends the process."""


class PlainControl(Control):
    """A control channel that needs no pydantic."""

    def encode(self, message: dict[str, Any]) -> bytes:
        text = json.dumps(message, ensure_ascii=False, default=_fields)
        return text.encode(errors="replace")


def _fields(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}


@dataclass
class _OpenState:
    """An episode's state, and the effects of its calls that the runner has not read yet."""

    state: ObjectState
    limits: dict[str, Any]
    unread: list[Effect] = field(default_factory=list)
    steps: int = 0
    is_finished: bool = False


class ObjectWorker:
    """Each `op_` method is an operation that the runner can ask for. `task` is a benchmark's id for one."""

    _source: ObjectEnvironment | LoadedBenchmark

    def __init__(self, announce: Callable[[dict[str, Any]], None]) -> None:
        self._announce = announce
        self._episodes: dict[str, _OpenState] = {}

    async def perform(self, operation: str, arguments: dict[str, Any]) -> Any:
        token = arguments.pop("token")
        if operation not in _QUIET_OPERATIONS:
            self._announce({"token": token, "op": operation, "arguments": arguments})
        return getattr(self, f"op_{operation}")(token, **arguments)

    def op_load(self, token: str, file: str, adapter: str | None, part: str | None) -> None:
        """Import a file, and take its adapter class or else its one `ObjectEnvironment`."""
        sys.path.insert(0, str(Path(file).absolute().parent))
        module = run_import(lambda: importlib.import_module(Path(file).stem))
        if adapter is not None:
            self._source = LoadedBenchmark(getattr(module, adapter)(part))
            return

        found = {value for value in vars(module).values() if isinstance(value, ObjectEnvironment)}
        if len(found) != 1:
            raise YardError(f"{Path(file).name} must make one `ObjectEnvironment`, and makes {len(found)}.")
        self._source = found.pop()

    def op_list(self, token: str) -> dict[str, Any]:
        return self._benchmark.listing()

    def op_describe(self, token: str, task: str | None, with_tables: bool) -> dict[str, Any]:
        """Return the tools as JSON text, which many tasks share. The tables need the seed to be made."""
        environment = self._environment(task)
        tables: dict[str, list[str]] = {}
        if with_tables:
            # No columns are given, since a row may gain a field that the seed shows nowhere.
            tables = {name: [] for name in ObjectState(environment).tables()}
        tools = [describe_tool(tool) for tool in tools_of(environment).values()]
        return {"instructions": environment.instructions, "tools": json.dumps(tools), "tables": tables}

    def op_start(self, token: str, task: str | None, limits: dict[str, Any]) -> str:
        state = ObjectState(self._environment(task))
        self._episodes[token] = _OpenState(state, limits)
        return state.seed_hash

    def op_call(self, token: str, number: int | None, tool: str, arguments: dict[str, Any]) -> Reply:
        """Run a tool, and keep its effect under the gateway's number for the call."""
        episode = self._episodes.get(token)
        if episode is None or episode.is_finished:
            return Reply("The episode is over.", outcome="refused")
        reply = call_tool(episode.state, tool, arguments, episode.limits)
        episode.steps += 1
        episode.unread.append(Effect(number, episode.steps, reply.changes, reply.bug))
        return reply

    def op_effects(self, token: str) -> list[Effect]:
        episode = self._episodes[token]
        effects = episode.unread
        episode.unread = []
        return effects

    def op_finish(self, token: str) -> dict[str, Any]:
        episode = self._episodes[token]
        episode.is_finished = True
        return {"changes": episode.state.changes(), "effects": self.op_effects(token)}

    def op_state(self, token: str, most: int | None = None) -> dict[str, Any]:
        return {name: rows[:most] for name, rows in self._episodes[token].state.tables().items()}

    def op_grade(
        self, token: str, task: str, turns: list[list[dict[str, Any]]], is_cut_short: bool
    ) -> dict[str, Any]:
        return self._benchmark.grade(task, turns, is_cut_short, self._episodes[token].limits)

    def op_close(self, token: str) -> None:
        self._episodes.pop(token, None)

    @property
    def _benchmark(self) -> LoadedBenchmark:
        assert isinstance(self._source, LoadedBenchmark)
        return self._source

    def _environment(self, task: str | None) -> ObjectEnvironment:
        if isinstance(self._source, ObjectEnvironment):
            return self._source
        return self._source.environment(task)


def _repeatable_uuid() -> uuid.UUID:
    """Draw from `random`, whose state belongs to the episode."""
    return uuid.UUID(int=random.getrandbits(128), version=4)


def main() -> None:
    control = PlainControl()
    interrupt_slow_tools(or_exit=True)
    uuid.uuid4 = _repeatable_uuid
    asyncio.run(control.serve(ObjectWorker(control.notify).perform))


if __name__ == "__main__":
    main()
