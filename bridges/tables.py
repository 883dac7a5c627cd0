"""A foreign server's state as tables of rows, and the changes between two readings of that state."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from pydantic_core import from_json

from mcpyard.changes import Change, Row, as_keyed_row, as_row, canonical
from mcpyard.errors import McpyardError
from mcpyard.sources import TableHints

MAX_STATE_BYTES = 64 * 2**20


class ForeignServerError(McpyardError):
    """A foreign server or its state is broken. The agent is to blame once it has used the server."""


@dataclass(frozen=True)
class StateTable:
    """One table of a foreign server's state."""

    rows: Sequence[Row] = ()
    key: Sequence[str] = ()
    columns: Sequence[str] = ()
    """The columns that are known without a row to show them."""


Tables = dict[str, StateTable]


def decode_json(data: str | bytes) -> Any:
    """Parse JSON, or raise `ValueError`. A lone surrogate becomes "?", because no record could hold it."""
    try:
        text = json.dumps(json.loads(data), ensure_ascii=False)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return from_json(text.encode(errors="replace"))


def as_table(value: Any) -> StateTable:
    """Return a table with a row for each entry of a list or field of an object, or else with one row."""
    if isinstance(value, list):
        return StateTable([as_row(entry) for entry in value])
    if not isinstance(value, dict):
        return StateTable([as_keyed_row("", value)], key=["_key"])

    return StateTable([as_keyed_row(name, entry) for name, entry in value.items()], key=["_key"])


def merge_tables(parts: Sequence[Tables]) -> Tables:
    """Return the tables of all parts together, or raise `ForeignServerError` if two share a name."""
    merged: Tables = {}
    for part in parts:
        for name, table in part.items():
            if name in merged:
                raise ForeignServerError(f"its state has two tables called {name!r}")
            merged[name] = table
    return merged


def known_columns(table: StateTable, declared: Sequence[str]) -> list[str]:
    """Return the table's own columns, then the declared ones, then those that its rows show."""
    columns = dict.fromkeys([*table.columns, *declared])
    for row in table.rows:
        columns |= dict.fromkeys(row)
    return list(columns)


def hash_tables(tables: Tables, hints: Mapping[str, TableHints]) -> str:
    """Return a hash of all rows, whatever their order, without the ignored columns."""
    lines = []
    for name, table in tables.items():
        rows = _without_ignored(table.rows, hints.get(name))
        lines += [canonical([name, row]) for row in rows]
    return hashlib.sha256(b"\n".join(sorted(lines))).hexdigest()


def changes_between(before: Tables, after: Tables, hints: Mapping[str, TableHints]) -> list[Change]:
    """Return the changes that lead from one reading to another, in a fixed order."""
    changes: list[Change] = []
    for name in sorted(before.keys() | after.keys()):
        old = before.get(name, StateTable())
        new = after.get(name, StateTable())
        hint = hints.get(name)
        key = _key_columns(old, new, hint)
        changes += _row_changes(name, key, _without_ignored(old.rows, hint), _without_ignored(new.rows, hint))
    return changes


def _key_columns(old: StateTable, new: StateTable, hint: TableHints | None) -> Sequence[str]:
    """Return the columns that name a row: the task's choice, or else the table's own key, or else `id`."""
    if hint is not None and hint.key:
        return hint.key
    if old.key:
        return old.key
    if new.key:
        return new.key
    if all("id" in row for row in (*old.rows, *new.rows)):
        return ["id"]
    return []


def _without_ignored(rows: Sequence[Row], hint: TableHints | None) -> Sequence[Row]:
    if hint is None or not hint.ignore:
        return rows
    kept = []
    for row in rows:
        kept.append({name: value for name, value in row.items() if name not in hint.ignore})
    return kept


def _row_changes(table: str, key: Sequence[str], old: Sequence[Row], new: Sequence[Row]) -> Iterator[Change]:
    """Yield one table's changes. Rows are counted, so a second row with the same key is a change too."""
    old_counts = Counter(map(canonical, old))
    new_counts = Counter(map(canonical, new))
    removed = _group_by_key(old, old_counts - new_counts, key)
    added = _group_by_key(new, new_counts - old_counts, key)

    for identity in sorted(removed.keys() | added.keys()):
        for before, after in zip_longest(removed[identity], added[identity]):
            yield Change.between(table, json.loads(identity), before, after)


def _group_by_key(
    rows: Sequence[Row], wanted: Counter[bytes], key: Sequence[str]
) -> defaultdict[bytes, list[Row]]:
    """Return the wanted rows by their key. Without key columns, the whole row is the key."""
    groups: defaultdict[bytes, list[Row]] = defaultdict(list)
    if not wanted:
        return groups

    rows_by_text = {canonical(row): row for row in rows}
    for text in sorted(wanted.elements()):
        row = rows_by_text[text]
        identity = row
        if key:
            identity = {column: row.get(column) for column in key}
        groups[canonical(identity)].append(row)
    return groups
