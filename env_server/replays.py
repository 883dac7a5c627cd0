"""Play a script on a private state, whose clock may be stopped and whose ids may be moved."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations, islice, product
from typing import Any

from mcpyard.calls import Call, Reply
from mcpyard.changes import Change
from mcpyard.env_server.state import State
from mcpyard.errors import ScriptError
from mcpyard.script import Script, play_sync

MAX_RETRIES = 64

_Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Replay:
    """What a script did in one replay."""

    calls: list[Call]
    changes: list[Change]
    """The net changes, in the order of writing."""
    failure: str
    read_clock: bool
    used_randomness: bool

    @property
    def outcomes(self) -> list[str]:
        return [call.outcome for call in self.calls]


class Replayer:
    """Plays one script once, straight on a state: no budget or fault is in its way."""

    def __init__(self, state: State, skipped: Collection[int], original: Replay | None = None) -> None:
        """The calls numbered in `skipped` fail unplayed. The script may spell the ids of `original`."""
        self._state = state
        self._skipped = skipped
        self._original = original
        self._calls: list[Call] = []
        self._moved_ids: dict[Any, list[Any]] = defaultdict(list)

    def play(self, script: Script, prompt: str) -> Replay:
        failure = ""
        try:
            play_sync(script, prompt, self._call)
        except ScriptError as error:
            failure = f"the solution stopped: {error}"
        for call in self._calls:
            if call.bug:
                failure = f"the solution's call {call.number} crashed its tool:\n{call.bug}"
                break

        state = self._state
        changes = state.changes(as_written=True)
        return Replay(self._calls, changes, failure, state.has_read_clock, state.has_used_randomness)

    def _call(self, tool: str, arguments: dict[str, Any]) -> Reply:
        number = len(self._calls) + 1
        if number in self._skipped:
            reply = Reply("The call never reached the environment.", outcome="refused")
        else:
            reply = self._state.call(tool, arguments)
            if self._original is not None and number <= len(self._original.calls):
                original = self._original.calls[number - 1]
                reply = self._retried(original, arguments, reply)
                self._note_moved_ids(original, reply)

        call = Call(number, tool, arguments, outcome=reply.outcome, changes=reply.changes, bug=reply.bug)
        self._calls.append(call)
        return reply

    def _retried(self, original: Call, arguments: dict[str, Any], reply: Reply) -> Reply:
        """Retry a call that no longer works, with moved ids in place of any that the script spells."""
        for candidate in islice(self._with_moved_ids(arguments), MAX_RETRIES):
            has_worked = reply.outcome == original.outcome and not original.changes
            if reply.changes or has_worked or original.outcome != "ok":
                break
            reply = self._state.call(original.tool, candidate)
        return reply

    def _with_moved_ids(self, arguments: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield the arguments with some old ids replaced by new ones, the fewest first."""
        options = {}
        for path, value in _scalars(arguments, ()):
            if value in self._moved_ids:
                options[path] = self._moved_ids[value]

        for count in range(1, len(options) + 1):
            for paths in combinations(options, count):
                for values in product(*(options[path] for path in paths)):
                    yield _replaced(arguments, dict(zip(paths, values, strict=True)), ())

    def _note_moved_ids(self, original: Call, reply: Reply) -> None:
        for old, new in zip(original.changes, reply.changes, strict=False):
            if old.kind == "added" and old.table == new.table and len(old.key) == 1:
                [old_id] = old.key.values()
                [new_id] = new.key.values()
                if isinstance(old_id, str | int) and old_id != new_id:
                    self._moved_ids[old_id].append(new_id)


def _scalars(value: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    """Yield each text and whole number in a JSON value, with its path."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _scalars(inner, (*path, key))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _scalars(inner, (*path, index))
    elif type(value) in (str, int):
        yield path, value


def _replaced(value: Any, replacements: dict[_Path, Any], path: _Path) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(inner, replacements, (*path, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [_replaced(inner, replacements, (*path, index)) for index, inner in enumerate(value)]
    return replacements.get(path, value)
