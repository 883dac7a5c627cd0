"""A foreign server's state as tables of rows, and the changes between two readings of it."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from pydantic_core import from_json

from mcpyard.changes import Change, Row, canonical
from mcpyard.errors import McpyardError
from mcpyard.sources import TableHints

MAX_STATE_BYTES = 64 * 2**20


class ServerFault(McpyardError):
    """A foreign server failed. Whose fault that is depends on whether the agent had called it."""


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row] = ()
    key: Sequence[str] = ()
    columns: Sequence[str] = ()
    """Those that are known without a row to show them."""


Tables = dict[str, Table]


def decode(data: str | bytes) -> Any:
    """JSON as other runtimes write it, less the lone surrogates that no record could hold."""
    try:
        return from_json(json.dumps(json.loads(data), ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def as_table(value: Any) -> Table:
    """A list has a row for each entry, an object one for each field, and anything else is one row."""
    if isinstance(value, list):
        return Table([as_row(entry) for entry in value])
    if not isinstance(value, dict):
        return Table([{"_key": "", "value": _cell(value)}], ["_key"])
    rows = ((name, as_row(entry)) for name, entry in value.items())
    return Table([{"_key": name} | (as_row([row]) if "_key" in row else row) for name, row in rows], ["_key"])


def as_row(entry: Any) -> Row:
    fields = entry if isinstance(entry, dict) else {"value": entry}
    return {name: _cell(value) for name, value in fields.items()}


def _cell(value: Any) -> Any:
    """Rows are flat, as in SQLite, so that the same expectations apply."""
    if isinstance(value, dict | list) or (isinstance(value, float) and not math.isfinite(value)):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return value


def joined(*parts: Tables) -> Tables:
    names = Counter(name for part in parts for name in part)
    if twice := [name for name, count in names.items() if count > 1]:
        raise ServerFault(f"its state has two tables called {twice[0]!r}")
    return {name: table for part in parts for name, table in part.items()}


def known_columns(table: Table, promised: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*table.columns, *promised, *(column for row in table.rows for column in row)]))


def visible_rows(table: Table, shape: TableHints | None) -> Sequence[Row]:
    if shape is None or not shape.ignore:
        return table.rows
    return [{name: value for name, value in row.items() if name not in shape.ignore} for row in table.rows]


def changes_between(before: Tables, after: Tables, shapes: Mapping[str, TableHints]) -> list[Change]:
    changes: list[Change] = []
    for name in sorted(before.keys() | after.keys()):
        old, new, shape = before.get(name, Table()), after.get(name, Table()), shapes.get(name)
        has_ids = all("id" in row for table in (old, new) for row in table.rows)
        key = (shape and shape.key) or old.key or new.key or (["id"] if has_ids else [])
        changes += _table_changes(name, key, visible_rows(old, shape), visible_rows(new, shape))
    return changes


def _table_changes(name: str, key: Sequence[str], old: Sequence[Row], new: Sequence[Row]) -> Iterator[Change]:
    """Rows are counted, so that a second row with a key that was taken is a change too."""
    was, now = Counter(map(canonical, old)), Counter(map(canonical, new))
    sides: defaultdict[bytes, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, (rows, surplus) in enumerate([(old, was - now), (new, now - was)]):
        spelt = {canonical(row): row for row in rows} if surplus else {}
        for row in (spelt[text] for text in sorted(surplus.elements())):
            sides[canonical({column: row.get(column) for column in key} or row)][side].append(row)
    for identity, (removed, added) in sorted(sides.items()):
        for first, last in zip_longest(removed, added):
            yield Change.between(name, json.loads(identity), first, last)
