"""What an episode did to the state, row by row."""

import hashlib
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

Row = dict[str, Any]
Kind = Literal["added", "changed", "removed"]


@dataclass(frozen=True, slots=True)
class Change:
    """One added, changed or removed row. `before` and `after` are whole rows of JSON values."""

    kind: Kind
    table: str
    key: Row
    before: Row | None
    after: Row | None

    @classmethod
    def between(cls, table: str, key: Row, before: Row | None, after: Row | None) -> "Change":
        """Return the change from one version of a row to another. None stands for no row."""
        if before is None:
            return cls("added", table, key, before, after)
        if after is None:
            return cls("removed", table, key, before, after)
        return cls("changed", table, key, before, after)

    @property
    def columns(self) -> list[str]:
        """The columns whose value differs."""
        if self.before is None or self.after is None:
            return list(self.before or self.after or ())
        names = self.before | self.after
        return [name for name in names if _cell(self.before, name) != _cell(self.after, name)]


def _cell(row: Row, name: str) -> tuple[Any, ...]:
    """Return a cell in a form to compare, in which null differs from a missing field, and true from 1."""
    return name in row, isinstance(row.get(name), bool), row.get(name)


def as_keyed_row(key: str | int, entry: Any) -> Row:
    """Return the flat row for an entry of an object, with the entry's name in the column `_key`."""
    row = as_row(entry)
    if "_key" in row:  # The name needs that column, so the whole row moves into `value`.
        row = {"value": _as_cell(row)}
    return {"_key": key} | row


def as_row(entry: Any) -> Row:
    """Return an object's fields as a flat row. Any other value goes in the column `value`."""
    if not isinstance(entry, dict):
        return {"value": _as_cell(entry)}
    return {name: _as_cell(value) for name, value in entry.items()}


def _as_cell(value: Any) -> Any:
    """Return a nested value as JSON text. Rows are flat, as in SQLite, so the same expectations apply."""
    is_nested = isinstance(value, dict | list)
    is_nan_or_infinite = isinstance(value, float) and not math.isfinite(value)
    if is_nested or is_nan_or_infinite:
        return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return value


def canonical(value: Any) -> bytes:
    """Return the one encoding of a JSON value that every hash is taken over."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def state_hash(seed_hash: str, changes: Iterable[Change]) -> str:
    """Hash a state from its seed's hash and its net changes, so that a large seed costs nothing."""
    rows = sorted(canonical([change.table, change.key, change.after]) for change in changes)
    return hashlib.sha256(b"\n".join([seed_hash.encode(), *rows])).hexdigest()
