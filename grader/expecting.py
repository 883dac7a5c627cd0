"""Turn a solution's changes into the expectations that ask for just those."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from mcpyard.changes import Change, Row
from mcpyard.grader.cell_matchers import ANY, NOT_NULL, CellMatchers, exact_matcher
from mcpyard.grader.traces import Trace, Versions
from mcpyard.grader.values import as_json

MAX_LABEL_LENGTH = 40

Entry = dict[str, Any]
"""An expectation, as the keys of a task file."""


class ExpectationWriter:
    """Writes the expectations for a trace, or for some of its changes and the rows that those refer to."""

    def __init__(
        self,
        trace: Trace,
        steps_for: Callable[[Versions], int],
        *,
        only: Iterable[int] | None = None,
        known_names: Mapping[int, str] | None = None,
        reserved_names: Collection[str] = (),
        leaves_free: Callable[[Versions, Any], bool] = lambda versions, matcher: False,
    ) -> None:
        """`steps_for` is as in `CellMatchers`. `leaves_free` picks the cells of which nothing is asked.

        `known_names` names the changes that have an expectation already. No new one gets a reserved name.
        """
        self._trace = trace
        self._leaves_free = leaves_free
        self._matchers = CellMatchers(self._ref_for, steps_for)
        self._names = dict(known_names or {})

        wanted = set(range(len(trace.changes)) if only is None else only)
        referenced = self._referenced_changes(wanted)
        self._indexes = sorted(wanted | referenced)

        numbers = itertools.count(1)
        for index in sorted(referenced):
            table = trace.changes[index].change.table.replace(".", "_")
            names = (f"{table}_{number}" for number in numbers)
            self._names[index] = next(name for name in names if name not in reserved_names)

    def entries(self) -> list[Entry]:
        """Return an expectation for each change. Changes that look alike share one, with a `count`."""
        counts = Counter(json.dumps(self._entry(index)) for index in self._indexes)
        entries = []
        for encoded, count in counts.items():
            entry = json.loads(encoded)
            if count > 1:
                entry["count"] = count
            entries.append(entry)
        return entries

    def _referenced_changes(self, start: set[int]) -> set[int]:
        """Return the added rows that these changes refer to, directly or through other rows."""
        referenced: set[int] = set()
        pending = list(start)
        while pending:
            index = pending.pop()
            for path, target in self._trace.references(index):
                is_known = target in referenced or target in self._names
                if not is_known and not self._is_own_key(index, path[0], target):
                    referenced.add(target)
                    pending.append(target)
        return referenced

    def _is_own_key(self, index: int, column: str, target: int | None) -> bool:
        return target == index and column in self._trace.changes[index].change.key

    def _ref_for(self, versions: Versions) -> str | None:
        target = self._trace.row_with_id(versions)
        if target is None:
            return None
        [column] = self._trace.changes[target].change.key
        return f"{self._names[target]}.{column}"

    def _entry(self, index: int) -> Entry:
        change = self._trace.changes[index].change
        entry: Entry = {}
        if index in self._names:
            entry["name"] = self._names[index]
        entry[change.kind] = change.table
        if change.before is not None:
            cells = _identifying_cells(change)
            entry["where"] = {column: exact_matcher(value) for column, value in cells.items()}

        if change.kind == "changed":
            entry["to"] = self._changed_cells(index, change)
        elif change.kind == "added" and (row := self._added_cells(index, change)):
            entry["row"] = row
        return entry

    def _added_cells(self, index: int, change: Change) -> Row:
        cells = {}
        for column in change.after or {}:
            matcher = self._matcher(index, column, before=None)
            if matcher != ANY:
                cells[column] = matcher
        return cells

    def _changed_cells(self, index: int, change: Change) -> Row:
        """Return a matcher for each column that differs from the seed in any replay."""
        before = change.before or {}
        after = change.after or {}
        changed_columns = change.columns

        cells = {}
        for column in before | after:
            if column not in after:  # Only a foreign server's rows can lose a field.
                cells[column] = exact_matcher(None)
            elif column in changed_columns or not self._trace.versions(index, column).is_constant:
                cells[column] = self._matcher(index, column, before.get(column))
        return cells

    def _matcher(self, index: int, column: str, before: Any) -> Any:
        versions = self._trace.versions(index, column)
        if self._is_own_key(index, column, self._trace.row_with_id(versions)):
            matcher = self._matchers.plain_matcher(versions)
            if matcher == NOT_NULL:
                return ANY
        else:
            matcher = self._matchers.matcher(versions, before)
        return ANY if self._leaves_free(versions, matcher) else matcher


def _identifying_cells(change: Change) -> Row:
    """Return the row's key and, if that is a bare number, some text by which a reader knows the row."""
    before = change.before or {}
    key = {column: value for column, value in change.key.items() if column in before}
    if not key:
        key = before
    if any(isinstance(value, str) for value in key.values()):
        return key

    for column, value in before.items():
        is_short_text = isinstance(value, str) and len(value) <= MAX_LABEL_LENGTH
        if is_short_text and not isinstance(as_json(value), dict | list):
            return key | {column: value}
    return key
