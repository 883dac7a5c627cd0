"""Turn the Python values that a task is made from into those that a task file would give."""

import os
from collections.abc import Iterator, Mapping
from collections.abc import Set as AbstractSet
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mcpyard.documents import MAX_DEPTH
from mcpyard.errors import Mistake, Mistakes, Where


def plain_keys(keys: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return a deep copy of a task's keys, made of dicts, lists and strings, with paths from `folder`.

    A relative path still leads to its file when the task is packed for another machine.
    """
    plain = {key: _plain(value, (key,)) for key, value in keys.items()}

    _make_relative(plain, "seed", folder)
    _make_relative(plain, "environment", folder)
    _make_relative(plain.get("user"), "file", folder)
    for part in [plain, plain.get("opening"), *_as_list(plain.get("turn"))]:
        if isinstance(part, dict):
            for check in _as_list(part.get("python")):
                _make_relative(check, "file", folder)

    environments = _as_list(plain.get("environment"))
    for index, member in enumerate(environments):
        environments[index] = _relative(member, folder)
        if isinstance(member, dict):
            _make_relative(member, "use", folder)
            _make_relative(member.get("seed"), "folder", folder)
    return plain


def _plain(value: Any, where: Where) -> Any:
    """Return a deep copy without models, tuples and path objects, or raise `Mistakes`."""
    if len(where) > MAX_DEPTH:
        raise Mistakes([Mistake(where[:1], f"nested more than {MAX_DEPTH} deep.", "Flatten it.")])
    if isinstance(value, AbstractSet | Iterator):
        what = "a set or an iterator may give other values the next time."
        raise Mistakes([Mistake(where, what, "Give a list.")])
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True, exclude_unset=True, warnings=False)

    if isinstance(value, Mapping):
        return {key: _plain(inner, (*where, key)) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, (*where, index)) for index, inner in enumerate(value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _make_relative(table: Any, key: str, folder: Path) -> None:
    """Make the path under a key relative. A value of the wrong type is left for validation to refuse."""
    if isinstance(table, dict) and key in table:
        table[key] = _relative(table[key], folder)


def _relative(value: Any, folder: Path) -> Any:
    if not isinstance(value, str) or not value.startswith("/") or "\0" in value:
        return value
    path = Path(value)
    return os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
