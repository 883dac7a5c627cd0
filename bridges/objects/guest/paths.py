"""Find the tables of a state by path, and show an object as a JSON value."""

import enum
import json
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, time
from typing import Any

from mcpyard.bridges.objects.guest.snapshots import attributes, is_mutable

ROOT_TABLE = "state"


@dataclass
class Layout:
    """Where a state's tables are. The path `shop.orders` names the attribute or key `orders` of `shop`."""

    tables: dict[str, Any] = field(default_factory=dict)
    """By path, each dict and list. Its entries are the rows."""
    records: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By path, the other fields of each object on the way to the tables. They make a table of one row."""
    holders: dict[str, tuple[Any, str]] = field(default_factory=dict)
    """For each table, the object that holds it and its name there."""
    ids: set[int] = field(default_factory=set)
    """The ids of the tables and of the objects on the way, none of which is part of a row."""


def find_layout(state: Any, ignore: Collection[str]) -> Layout:
    """Return the layout of a state, which is a dict or an object."""
    layout = Layout()
    pending = deque([("", state)])
    layout.ids.add(id(state))
    while pending:
        path, holder = pending.popleft()
        others = {}
        for name, value in public_fields(holder, ignore).items():
            inner_path = f"{path}.{name}".removeprefix(".")
            if id(value) in layout.ids:
                continue
            if isinstance(value, dict | list):
                layout.tables[inner_path] = value
                layout.holders[inner_path] = (holder, name)
                layout.ids.add(id(value))
            elif _is_record(value):
                pending.append((inner_path, value))
                layout.ids.add(id(value))
            else:
                others[name] = value
        if others:
            layout.records[path or _root_name(layout)] = others
    return layout


def _root_name(layout: Layout) -> str:
    if ROOT_TABLE in layout.tables:
        return f"({ROOT_TABLE})"
    return ROOT_TABLE


def _is_record(value: Any) -> bool:
    return is_mutable(value) and not isinstance(value, tuple | set | frozenset | deque)


def public_fields(holder: Any, ignore: Collection[str]) -> dict[str, Any]:
    """Return the fields of an object or a dict, without the ignored ones and those that start with `_`."""
    if isinstance(holder, dict):
        fields = {str(name): value for name, value in holder.items()}
    else:
        fields = attributes(holder)
        fields |= fields.get("__pydantic_extra__") or {}
    return {name: value for name, value in fields.items() if not name.startswith("_") and name not in ignore}


def as_json(value: Any, ignore: Collection[str] = (), outer: frozenset[int] = frozenset()) -> Any:
    """Return a value as JSON. A reference back to one of the `outer` objects, given by id, is null."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, enum.Enum):
        return as_json(value.value)
    if isinstance(value, date | time):
        return value.isoformat()
    if not is_mutable(value):
        return _constant_as_json(value)
    if id(value) in outer:
        return None

    outer |= {id(value)}
    if isinstance(value, dict):
        return {str(as_json(key)): as_json(each, ignore, outer) for key, each in dict.items(value)}
    if isinstance(value, list | tuple | deque):
        return [as_json(each, ignore, outer) for each in value]
    if isinstance(value, set | frozenset):
        return sorted((as_json(each, ignore, outer) for each in value), key=json.dumps)
    return {name: as_json(each, ignore, outer) for name, each in public_fields(value, ignore).items()}


def _constant_as_json(value: Any) -> Any:
    for plain in (int, float):
        if isinstance(value, plain):
            return plain(value)
    if callable(value):  # Its text would hold an address, which differs from run to run.
        return getattr(value, "__qualname__", "")
    return str(value)
