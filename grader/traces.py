"""An episode's changes as they came out in several replays, which shows where each value came from.

A value that differs when the clock stands at a later tick is a time. A value that differs when the
randomness and the generated ids are moved is random or an id. The agent decided everything else.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mcpyard.changes import Change, Row
from mcpyard.documents import nests_deeper
from mcpyard.grader.values import as_json

LATER_TICKS = (1, 3, 7, 15, 31, 59, *(60 * 2**power - 1 for power in range(1, 12)))
"""The ticks at which replays stop the clock. Each doubles the last, and one is a minute's last second."""
MAX_JSON_DEPTH = 8


@dataclass(frozen=True)
class TracedChange:
    """A change on the real clock, and the same row after each replay."""

    change: Change
    order: int
    """Its place in the order of writing."""
    stopped: Row
    """The row when the clock stands at its start."""
    moved: list[Row] = field(default_factory=list)
    """The row when the randomness and the ids are moved too."""
    later: list[Row] = field(default_factory=list)
    """The row when the clock stands at each of the first `LATER_TICKS`."""

    @cached_property
    def generated_columns(self) -> list[str]:
        """The columns that move with the randomness or the ids."""
        columns: dict[str, None] = {}
        for row in self.moved:
            if row != self.stopped:
                columns.update((name, None) for name, value in self.stopped.items() if row.get(name) != value)
        return list(columns)


@dataclass(frozen=True)
class Findings:
    """What tracing a solution has shown of its environment, which makes tracing a mutant cheaper."""

    counted_keys: dict[str, list[int]]
    """The tables whose keys a tool counts up, each with the positions of the key's tokens that vary."""
    moves: int
    """How many replays it takes to move every random value."""


@dataclass(frozen=True)
class Trace:
    """The changes of one script, by table and key."""

    changes: list[TracedChange]
    writes: int
    """How many calls changed the state. The clock ticks once for each."""
    findings: Findings
    failure: str = ""
    """Why the script stopped or a tool crashed, if either happened."""

    def versions(self, index: int, column: str) -> "Versions":
        """Return one cell of a change as it was in each replay."""
        traced = self.changes[index]
        return Versions(
            real=(traced.change.after or {}).get(column),
            stopped=traced.stopped.get(column),
            moved=[row.get(column) for row in traced.moved],
            later=[row.get(column) for row in traced.later],
        )

    def row_with_id(self, versions: "Versions") -> int | None:
        """Return the index of the added row whose generated key a value was in every replay, if any."""
        if not versions.is_generated:
            return None
        return self._rows_by_id.get(versions.identity)

    def references(self, index: int) -> Iterator[tuple[tuple[str, ...], int]]:
        """Yield the place of each generated id in a change, with the index of the row that it names."""
        for column in self.changes[index].generated_columns:
            for path, versions in self.versions(index, column).leaves((column,)):
                target = self.row_with_id(versions)
                if target is not None:
                    yield path, target

    @cached_property
    def _rows_by_id(self) -> dict[str, int]:
        """Map each generated key to its row. Of rows that share a key, the first one written made it."""
        rows: dict[str, int] = {}
        for index, traced in sorted(enumerate(self.changes), key=lambda entry: entry[1].order):
            change = traced.change
            if change.kind == "added" and len(change.key) == 1:
                [column] = change.key
                if column in traced.generated_columns:
                    rows.setdefault(self.versions(index, column).identity, index)
        return rows


@dataclass(frozen=True)
class Versions:
    """One value as it was in each replay. The fields are those of `TracedChange`."""

    real: Any
    stopped: Any
    moved: list[Any]
    later: list[Any]

    @property
    def all(self) -> list[Any]:
        return [self.real, self.stopped, *self.moved, *self.later]

    @property
    def is_generated(self) -> bool:
        """Whether the value moves with the randomness or the ids."""
        return any(value != self.stopped for value in self.moved)

    @property
    def is_constant(self) -> bool:
        return all(value == self.real for value in self.all)

    @property
    def identity(self) -> str:
        """What copies of one generated value share, and no other value has."""
        return repr([self.stopped, *self.moved])

    def parts(self) -> "dict[str, Versions] | list[Versions] | None":
        """Return the members of a JSON object or list, or None unless every version has the same ones."""
        if not isinstance(as_json(self.real), dict | list):
            return None
        parsed = [as_json(value) for value in self.all]
        first = parsed[0]
        has_one_form = all(type(value) is type(first) and len(value) == len(first) for value in parsed)
        if not has_one_form or nests_deeper(first, MAX_JSON_DEPTH):
            return None

        if isinstance(first, list):
            return [self._part(parsed, index) for index in range(len(first))]
        if any(value.keys() != first.keys() for value in parsed):
            return None
        return {key: self._part(parsed, key) for key in first}

    def leaves(self, path: tuple[str, ...]) -> "Iterator[tuple[tuple[str, ...], Versions]]":
        """Yield the innermost values that vary between replays, each with its path."""
        if self.is_constant:
            return
        parts = self.parts()
        if parts is None:
            yield path, self
            return
        for key, part in enumerate(parts) if isinstance(parts, list) else parts.items():
            yield from part.leaves((*path, str(key)))

    def _part(self, parsed: list[Any], key: str | int) -> "Versions":
        real, stopped, *others = [value[key] for value in parsed]
        return Versions(real, stopped, others[: len(self.moved)], others[len(self.moved) :])


def steps_to_cover(writes: int) -> int:
    """Return how many of the `LATER_TICKS` it takes to reach the tick of an episode's last write."""
    steps = 1
    while steps < len(LATER_TICKS) and LATER_TICKS[steps - 1] < writes - 1:
        steps += 1
    return steps
