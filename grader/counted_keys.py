"""Find the keys that a tool counts up by itself, such as `INV-7`, by making one call in two situations.

Such a key doesn't move with SQLite's ids or with the randomness, but it does with the order of the work.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mcpyard.calls import Call
from mcpyard.changes import Change, Row
from mcpyard.grader.traces import TracedChange
from mcpyard.grader.varying_text import tokens

ForeignKeys = Mapping[tuple[str, str], str]
"""For a table and a column, the table whose key it refers to."""


@dataclass(frozen=True)
class KeyProbe:
    """Calls to make on the seed. The last one added a row with `key` when the solution made it."""

    table: str
    calls: list[Call]
    key: Any

    def varying_tokens(self, changes: Sequence[Change]) -> list[int] | None:
        """Given the last call's changes, return where the key now differs. None means no new row."""
        keys = _added_keys(changes).get(self.table)
        if not keys:
            return None
        if self.key in keys:
            return []

        old = tokens(str(self.key))
        new = tokens(str(keys[0]))
        if len(old) != len(new):
            return list(range(len(old)))
        return [position for position, token in enumerate(old) if token != new[position]]


def key_probes(calls: Sequence[Call], skipped_tables: Collection[str]) -> Iterator[list[KeyProbe]]:
    """Yield the probes for each table that gained a row. The first one that adds a row decides."""
    adders: dict[str, list[tuple[int, Any]]] = defaultdict(list)
    for index, call in enumerate(calls):
        for table, keys in _added_keys(call.changes).items():
            adders[table].append((index, keys[0]))

    for table, found in adders.items():
        if table in skipped_tables:
            continue
        first, first_key = found[0]
        last, last_key = found[-1]
        earlier = [call for call in calls[:first] if call.changes]

        probes = [KeyProbe(table, [*earlier, calls[first], calls[first]], first_key)]
        if last != first:  # The tool may refuse the same call twice.
            probes.append(KeyProbe(table, [*earlier, calls[last]], last_key))
        yield probes


def with_counted_keys_moved(
    changes: list[TracedChange], counted: Mapping[str, list[int]], foreign_keys: ForeignKeys
) -> list[TracedChange]:
    """Return the changes with one more moved version, in which counted keys and their copies differ.

    Text names one row wherever it stands. A number does so only as that row's key, or as a foreign key.
    """
    moved_keys: dict[tuple[str, Any], str] = {}
    for traced in changes:
        change = traced.change
        if change.kind == "added" and change.table in counted and len(change.key) == 1:
            [column] = change.key
            key = traced.stopped.get(column)
            if isinstance(key, str):
                moved_keys["", key] = _moved_text(key, counted[change.table])
            elif isinstance(key, int):
                moved_keys[change.table, key] = f"{change.table} {key}"

    if not moved_keys:
        return changes
    return [
        replace(each, moved=[*each.moved, _moved_row(each, moved_keys, foreign_keys)]) for each in changes
    ]


def _moved_row(
    traced: TracedChange, moved_keys: dict[tuple[str, Any], str], foreign_keys: ForeignKeys
) -> Row:
    change = traced.change
    row = dict(traced.stopped)
    for column, value in traced.stopped.items():
        if change.before is not None and change.before.get(column) == value:
            continue
        if isinstance(value, str):
            row[column] = moved_keys.get(("", value), value)
        elif isinstance(value, int) and (change.table, column) in foreign_keys:
            row[column] = moved_keys.get((foreign_keys[change.table, column], value), value)
        elif isinstance(value, int) and list(change.key) == [column]:
            row[column] = moved_keys.get((change.table, value), value)
    return row


def _moved_text(key: str, positions: list[int]) -> str:
    split = tokens(key)
    if max(positions) >= len(split):
        positions = list(range(len(split)))
    for position in positions:
        split[position] = f"moved{split[position]}moved"
    return "".join(split)


def _added_keys(changes: Sequence[Change]) -> dict[str, list[Any]]:
    """Return the keys of each table's added rows, for the tables whose key is one column."""
    keys: dict[str, list[Any]] = defaultdict(list)
    for change in changes:
        if change.kind == "added" and len(change.key) == 1:
            keys[change.table].extend(change.key.values())
    return keys
