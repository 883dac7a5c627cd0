"""Write the expectations that ask for exactly what an episode changed."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from mcpyard.authoring.equivalence import ComparableState
from mcpyard.changes import Change, Row
from mcpyard.grader.wording import show_wanted

MAX_LABEL_LENGTH = 40


def draft(state: ComparableState, only: Iterable[int] | None = None) -> str:
    """Return `[[expect]]` entries as TOML. `only` limits them to some changes and the rows they refer to."""
    wanted = set(range(len(state.changes)) if only is None else only)
    referenced = _referenced_changes(state, wanted)

    names = {}
    for number, index in enumerate(sorted(referenced), 1):
        names[index] = f"{state.changes[index].table}_{number}".replace(".", "_")

    counts = Counter(_entry(state, index, names) for index in sorted(wanted | referenced))
    entries = []
    for entry, count in counts.items():
        entries.append(entry if count == 1 else f"{entry}count = {count}\n")
    return "\n".join(entries)


def _referenced_changes(state: ComparableState, start: set[int]) -> set[int]:
    """Return the added rows that these changes refer to, directly or through other rows."""
    referenced: set[int] = set()
    pending = list(start)
    while pending:
        index = pending.pop()
        change = state.changes[index]
        for column in change.after or {}:
            target = state.referenced_change(change, column)
            if target is not None and target != index and target not in referenced:
                referenced.add(target)
                pending.append(target)
    return referenced


def _entry(state: ComparableState, index: int, names: dict[int, str]) -> str:
    """Return the expectation for one change. `names` names the changes that others refer to."""
    change = state.changes[index]
    keys: dict[str, Any] = {}
    if index in names:
        keys["name"] = names[index]
    keys[change.kind] = change.table
    if change.before is not None:
        keys["where"] = {column: _literal(value) for column, value in _identifying_cells(change).items()}

    cells = {}
    if change.after is not None:
        for column in change.columns:
            matcher = _matcher(state, index, column, names)
            if matcher is not None:
                cells[column] = matcher
    if cells:
        keys["row" if change.kind == "added" else "to"] = cells

    lines = [f"{key} = {show_wanted(value, _toml)}\n" for key, value in keys.items()]
    return "[[expect]]\n" + "".join(lines)


def _matcher(state: ComparableState, index: int, column: str, names: dict[int, str]) -> Any:
    """Return what to expect in one column of a change, or None to leave the column out."""
    change = state.changes[index]
    target = state.referenced_change(change, column)
    if target == index:  # The row's own generated id.
        return None
    if target is not None:
        [key_column] = state.changes[target].key
        return {"ref": f"{names[target]}.{key_column}"}

    if state.volatile.placeholder(change, column) is None:
        return _literal((change.after or {})[column])
    if matcher := state.volatile.matcher(change, column):
        return matcher
    if change.kind == "changed":  # A column that `to` leaves out must stay as it was.
        return {"any": True}
    return None


def _identifying_cells(change: Change) -> Row:
    """Return the row's key and, if that is a bare number, some text by which a reader knows the row."""
    before = change.before or {}
    key = {column: value for column, value in change.key.items() if column in before}
    if not key:
        key = before
    if any(isinstance(value, str) for value in key.values()):
        return key

    for column, value in before.items():
        if isinstance(value, str) and len(value) <= MAX_LABEL_LENGTH:
            return key | {column: value}
    return key


def _literal(value: Any) -> Any:
    """Return the matcher for exactly this value."""
    if value is None:
        return {"null": True}
    if isinstance(value, dict):  # A blob, as JSON carries it.
        return {"json": value}
    return value


def _toml(value: Any) -> str:
    """Return a scalar as TOML, which differs from JSON only in that DEL must be escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
