"""State equivalence: two episodes end alike if their rows differ only in generated ids, times and chance."""

import hashlib
from collections import defaultdict
from typing import Any

from mcpyard.authoring.volatile_columns import StateFacts
from mcpyard.authoring.volatile_values import UUID, VolatileValues
from mcpyard.changes import Change, canonical
from mcpyard.results import Result
from mcpyard.script import Step

LINK_DEPTH = 4
"""Rows are told apart by the rows that are up to this many references away."""


class ComparableState:
    """One episode's changes, without what would differ if the same work were done in another order."""

    def __init__(self, facts: StateFacts, steps: list[Step], result: Result) -> None:
        self.facts = facts
        self.changes = result.changes
        self.volatile = VolatileValues(facts, steps, result)

        # For each generated id, the index of the change that added its row.
        self._added_by: dict[tuple[str, Any], int] = {}
        for index, change in enumerate(self.changes):
            if self._has_generated_key(change):
                [(column, value)] = change.key.items()
                self._added_by[self._qualified_id(change.table, column, value)] = index

    @property
    def generated_count(self) -> int:
        """How many rows have a generated key."""
        return len(self._added_by)

    def generated_keys(self) -> dict[str, set[Any]]:
        """Return each table's generated keys, apart from UUIDs."""
        keys = defaultdict(set)
        for index in self._added_by.values():
            change = self.changes[index]
            [value] = change.key.values()
            if not UUID.fullmatch(str(value)):
                keys[change.table].add(value)
        return dict(keys)

    def referenced_change(self, change: Change, column: str) -> int | None:
        """Return the index of the added row whose generated id a change wrote to a column, if it did."""
        value = (change.after or {})[column]
        if not isinstance(value, str | int):
            return None
        if change.before and change.before.get(column) == value:
            return None
        return self._added_by.get(self._qualified_id(change.table, column, value))

    def fingerprint(self) -> bytes:
        """Return a hash that equivalent states share."""
        return _digest(sorted(self.linked_signatures()))

    def row_signatures(self) -> list[bytes]:
        """Return a signature for each change, which leaves out its generated ids and volatile values."""
        return self._row_signatures(self._references())

    def linked_signatures(self) -> list[bytes]:
        """Return a signature for each change that also covers the rows linked to it by generated ids.

        This is colour refinement: each round hashes a row together with its neighbours' last signatures.
        """
        references = self._references()
        rows = self._row_signatures(references)
        if not self._added_by:
            return rows

        signatures = rows
        for _ in range(LINK_DEPTH):
            neighbours: dict[int, list[bytes]] = defaultdict(list)
            for source, targets in enumerate(references):
                for column, target in targets.items():
                    neighbours[source].append(b">%b %b" % (column.encode(), signatures[target]))
                    neighbours[target].append(b"<%b %b" % (column.encode(), signatures[source]))
            signatures = [_digest([row, *sorted(neighbours[index])]) for index, row in enumerate(rows)]
        return signatures

    def _references(self) -> list[dict[str, int]]:
        """Return, for each change, the columns that hold a generated id, and the change that added it."""
        references = []
        for change in self.changes:
            targets = {}
            for column in change.after or {}:
                target = self.referenced_change(change, column)
                if target is not None:
                    targets[column] = target
            references.append(targets)
        return references

    def _row_signatures(self, references: list[dict[str, int]]) -> list[bytes]:
        signatures = []
        for change, id_columns in zip(self.changes, references, strict=True):
            cells = {}
            for column, value in (change.after or {}).items():
                if column not in id_columns:
                    # The list keeps a real value from passing for a placeholder.
                    cells[column] = self.volatile.placeholder(change, column) or [value]
            signatures.append(canonical([change.table, change.kind, change.before, cells]))
        return signatures

    def _has_generated_key(self, change: Change) -> bool:
        if change.kind != "added" or len(change.key) != 1:
            return False
        if change.table in self.facts.tables_with_chosen_keys:
            return False

        [(column, value)] = change.key.items()
        if isinstance(value, str):
            return any(map(str.isdigit, value)) and not self.volatile.was_typed(value)
        if not isinstance(value, int):
            return False
        return self.facts.ids is None or self.facts.ids[change.table].get(column) == change.table

    def _qualified_id(self, table: str, column: str, value: Any) -> tuple[str, Any]:
        """Return an id with its namespace. Text names one row anywhere, and a number only in an id column."""
        if isinstance(value, str):
            return "", value
        if self.facts.ids is None:
            return f"{table}.{column}", value
        return self.facts.ids[table].get(column, ""), value


def _digest(parts: list[bytes]) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()
