"""What an episode did to the state, row by row."""

import hashlib
import json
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


def canonical(value: Any) -> bytes:
    """Return the one encoding of a JSON value that every hash is taken over."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def state_hash(seed_hash: str, changes: Iterable[Change]) -> str:
    """Hash a state from its seed's hash and its net changes, so that a large seed costs nothing."""
    rows = sorted(canonical([change.table, change.key, change.after]) for change in changes)
    return hashlib.sha256(b"\n".join([seed_hash.encode(), *rows])).hexdigest()
