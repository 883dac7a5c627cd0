"""State equivalence: equal rows with the clock stopped, apart from what moves with randomness and ids."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

from mcpyard.authoring.rounding import rounded_cell
from mcpyard.changes import Change, canonical
from mcpyard.grader.times import is_between, time_range
from mcpyard.grader.traces import Trace, Versions, steps_to_cover
from mcpyard.grader.varying_text import shared_pattern

LINK_DEPTH = 4
"""Rows are told apart by the rows that are up to this many references away."""

_Place = tuple[str, ...]
"""A table, a column, and a path into its JSON."""


class ComparableState:
    """One episode's changes, without what would differ if the same work were done in another order."""

    def __init__(self, trace: Trace, clock: datetime, solution: "ComparableState | None" = None) -> None:
        """A mutant's state is given that of its `solution`."""
        self.trace = trace
        self.clock = clock
        self.changes: list[Change] = [traced.change for traced in trace.changes]
        self._solution = solution or self

    def is_generated_id(self, index: int, column: str) -> bool:
        """Return whether a cell of a change holds the generated id of an added row."""
        return self.trace.row_with_id(self.trace.versions(index, column)) is not None

    def fingerprint(self) -> bytes:
        """Return a hash that equivalent states share."""
        return _digest(sorted(self.linked_signatures()))

    def rounded_fingerprint(self) -> bytes:
        """Return a hash that also sets aside rounding errors and the order of JSON keys."""
        return _digest(sorted(self._linked(self._signatures(rounded_cell))))

    def outline(self, changes: list[Change]) -> bytes:
        """Return a hash of any episode's changes, without the columns where this state has ids or times.

        An outline needs no replay. States with different outlines differ, but the reverse doesn't hold.
        """
        rows = []
        for change in changes:
            cells = change.after or {}
            stable = {name: cells[name] for name in cells if (change.table, name) not in self._moving_columns}
            rows.append(canonical([change.table, change.kind, change.before, stable]))
        return _digest(sorted(rows))

    def row_signatures(self) -> list[bytes]:
        """Return a signature for each change, which leaves out its generated ids and random values."""
        return self._signatures(lambda value: value)

    def linked_signatures(self) -> list[bytes]:
        """Return a signature for each change that also covers the rows linked to it by generated ids."""
        return self._linked(self.row_signatures())

    def _linked(self, rows: list[bytes]) -> list[bytes]:
        """Refine signatures as colours: each round hashes a row together with its neighbours' last ones."""
        if not self._links:
            return rows

        signatures = rows
        for _ in range(LINK_DEPTH):
            neighbours: dict[int, list[bytes]] = defaultdict(list)
            for source, label, target in self._links:
                neighbours[source].append(b">%b %b" % (label, signatures[target]))
                neighbours[target].append(b"<%b %b" % (label, signatures[source]))
            signatures = [_digest([row, *sorted(neighbours[index])]) for index, row in enumerate(rows)]
        return signatures

    @cached_property
    def _links(self) -> list[tuple[int, bytes, int]]:
        """Each use of a generated id outside its own key: the row, the place in it, and the id's row."""
        links = []
        for source, change in enumerate(self.changes):
            for path, target in self.trace.references(source):
                if target != source or path[0] not in change.key:
                    links.append((source, repr(path).encode(), target))
        return links

    def _signatures(self, normalise: Callable[[Any], Any]) -> list[bytes]:
        time_ranges = self._solution._time_ranges
        signatures = []
        for index, traced in enumerate(self.trace.changes):
            change = traced.change
            cells = {}
            for column, value in traced.stopped.items():
                place = (change.table, column)
                if column in traced.generated_columns or place in time_ranges:
                    cells[column] = self._decided_part(self.trace.versions(index, column), place, normalise)
                else:
                    cells[column] = ["value", normalise(value)]
            signatures.append(canonical([change.table, change.kind, change.before, cells]))
        return signatures

    def _decided_part(self, versions: Versions, place: _Place, normalise: Callable[[Any], Any]) -> Any:
        """Return what the agent decided of a value. A tag keeps one kind from passing for another."""
        holds_time = place in self._solution._time_ranges
        if not versions.is_generated and not holds_time:
            return ["value", normalise(versions.stopped)]

        parts = versions.parts()
        if parts is not None:
            members = enumerate(parts) if isinstance(parts, list) else parts.items()
            return {key: self._decided_part(part, (*place, str(key)), normalise) for key, part in members}
        if versions.is_generated:
            return ["generated", shared_pattern([versions.stopped, *versions.moved])]
        return ["value", normalise(self._solution._as_own_time(versions, place))]

    def _as_own_time(self, versions: Versions, place: _Place) -> Any:
        """Return this state's time in place of one that its own work could store in another order.

        No check on the state can tell "12 seconds after the second write" from "13 after the first".
        """
        ranges = self._time_ranges[place]
        if not isinstance(versions.stopped, str | int | float) or versions.stopped in ranges:
            return versions.stopped
        fitting = [low for low, high in ranges.items() if is_between(versions.real, low, high)]
        return max(fitting, default=versions.stopped)

    @cached_property
    def _moving_columns(self) -> set[_Place]:
        """The places that hold a time, a generated id or a random value in some row."""
        places = set(self._time_ranges)
        for index, change in enumerate(self.changes):
            for column in change.after or {}:
                if self.trace.versions(index, column).is_generated:
                    places.add((change.table, column))
        return places

    @cached_property
    def _time_ranges(self) -> dict[_Place, dict[Any, Any]]:
        """For each place that holds times, the end of each one's range by its start.

        The JSON around a time is listed too, with no ranges.
        """
        ranges: dict[_Place, dict[Any, Any]] = {}
        for place, (low, high) in self._times():
            for length in range(2, len(place) + 1):
                ranges.setdefault(place[:length], {})
            ranges[place][low] = high
        return ranges

    def _times(self) -> Iterator[tuple[_Place, tuple[Any, Any]]]:
        steps = steps_to_cover(self.trace.writes)
        for index, change in enumerate(self.changes):
            for column in change.after or {}:
                for place, versions in self.trace.versions(index, column).leaves((change.table, column)):
                    if bounds := time_range(versions, steps):
                        yield place, bounds


def _digest(parts: list[bytes]) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()
