"""Write the expectations that ask for just what an episode changed."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from mcpyard.authoring.equivalence import Likeness
from mcpyard.changes import Change, Row
from mcpyard.grader.wording import show_wanted


def draft(likeness: Likeness, only: Iterable[int] | None = None) -> str:
    """As TOML. With `only`, just those changes and the rows that they refer to."""
    changes = likeness.changes
    chosen = set(range(len(changes)) if only is None else only)
    referred: set[int] = set()
    for index in (queue := list(chosen)):
        makers = {likeness.maker(changes[index], column) for column in changes[index].after or {}}
        new = {maker for maker in makers if maker is not None and maker != index} - referred
        referred |= new
        queue += new
    names = {
        index: f"{changes[index].table}_{n}".replace(".", "_") for n, index in enumerate(sorted(referred), 1)
    }
    entries = Counter(_entry(likeness, index, names) for index in sorted(chosen | referred))
    return "\n".join(entry + f"count = {count}\n" * (count > 1) for entry, count in entries.items())


def _entry(likeness: Likeness, index: int, names: dict[int, str]) -> str:
    change = likeness.changes[index]
    keys: dict[str, Any] = {"name": names[index]} if index in names else {}
    keys[change.kind] = change.table
    if change.before is not None:
        keys["where"] = {column: _literal(value) for column, value in _naming(change).items()}
    cells: dict[str, Any] = {}
    for column in change.columns if change.after is not None else ():
        if (maker := likeness.maker(change, column)) not in (None, index):
            assert maker is not None
            cells[column] = {"ref": f"{names[maker]}.{next(iter(likeness.changes[maker].key))}"}
        elif maker is None and not likeness.varies(change, column):
            cells[column] = _literal((change.after or {})[column])
        elif maker is None and (steady := likeness.steady_part(change, column)):
            cells[column] = steady
        elif change.kind == "changed":
            cells[column] = {"any": True}
    if cells:
        keys["row" if change.kind == "added" else "to"] = cells
    return "[[expect]]\n" + "".join(f"{key} = {show_wanted(value, _toml)}\n" for key, value in keys.items())


def _naming(change: Change) -> Row:
    """The row's key and, where that is a bare number, some text that tells a reader which row it is."""
    before = change.before or {}
    key = {column: value for column, value in change.key.items() if column in before} or before
    if any(isinstance(value, str) for value in key.values()):
        return key
    return key | dict([(c, v) for c, v in before.items() if isinstance(v, str) and len(v) <= 40][:1])


def _literal(value: Any) -> Any:
    if isinstance(value, dict):  # A blob, as JSON carries it.
        return {"json": value}
    return {"null": True} if value is None else value


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
