"""Compare JSON values, and show them in a failure's reason."""

import json
from collections.abc import Iterator
from typing import Any

from mcpyard.jsonrpc import Json


def show(value: Any) -> str:
    """Return a value as JSON, cut short if it is long."""
    text = json.dumps(value)
    if len(text) <= 200:
        return text
    return f"{text[:160]}… ({len(text)} characters)"


def differences(expected: Any, actual: Any, path: str, *, exact: bool = True) -> Iterator[str]:
    """Describe each place where two JSON values differ.

    Without `exact`, an object may have further keys, except inside `structuredContent`. A client may add
    keys of its own to a result, but not to its data.
    """
    if isinstance(expected, dict) and isinstance(actual, dict):
        yield from _object_differences(expected, actual, path, exact=exact)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, item in enumerate(expected):
            yield from differences(item, actual[index], f"{path}[{index}]", exact=exact)
    elif not _is_same_value(expected, actual):
        yield f"{path} should be {show(expected)} and is {show(actual)}"


def _object_differences(expected: Json, actual: Json, path: str, *, exact: bool) -> Iterator[str]:
    for key, value in expected.items():
        if key in actual:
            is_exact_inside = exact or key == "structuredContent"
            yield from differences(value, actual[key], f"{path}.{key}", exact=is_exact_inside)
        else:
            yield f"{path}.{key} is missing"

    if exact:
        for key in actual:
            if key not in expected:
                yield f"{path} has gained {show(key)}"


def _is_same_value(expected: Any, actual: Any) -> bool:
    # In Python, True equals 1 and False equals 0.
    if isinstance(expected, bool) != isinstance(actual, bool):
        return False
    return bool(expected == actual)
