"""Take a call's arguments as a model gave them, and keep them in an episode's record."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from mcpyard.calls import MAX_KEPT_DEPTH, Call
from mcpyard.changes import Change
from mcpyard.documents import nests_deeper


def as_given(arguments: Any, more: dict[str, Any]) -> Any:
    """Return a call's arguments as one dict. What a model sent in place of an object is left as it is."""
    if isinstance(arguments, str):
        arguments = _parsed(arguments)
    if not arguments:
        return more
    if isinstance(arguments, Mapping):
        return {**arguments, **more}
    return arguments


def _parsed(text: str) -> dict[str, Any] | str:
    """Return the object in some JSON text, or else the text. Some services send no text for no arguments."""
    try:
        value = from_json(text.strip().encode() or b"{}", allow_inf_nan=False)
    except ValueError:
        return text
    if isinstance(value, dict):
        return value
    return text


def recordable(arguments: Any) -> Any:
    """Omit arguments that can't be serialised, so that they can't crash the grader."""
    if nests_deeper(arguments, MAX_KEPT_DEPTH):
        return {"$omitted": {}}
    try:
        json.dumps(arguments, ensure_ascii=False).encode()
    except (ValueError, TypeError):
        return {"$omitted": {}}
    return arguments


def copy_call(call: Call) -> Call:
    """Return a deep copy of a call. `copy.deepcopy` would take several times as long."""
    changes = [
        Change(change.kind, change.table, *map(_copy_json, (change.key, change.before, change.after)))
        for change in call.changes
    ]
    return replace(
        call, arguments=_copy_json(call.arguments), result=_copy_json(call.result), changes=changes
    )


def _copy_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_json(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_copy_json(inner) for inner in value]
    return value
