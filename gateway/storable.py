"""Turn a call's arguments or result into a value that the record can hold."""

import hashlib
from typing import Any

from pydantic_core import from_json, to_json

from mcpyard.calls import MAX_KEPT_DEPTH
from mcpyard.documents import nests_deeper


def storable(value: Any, max_bytes: int | None = None) -> Any:
    """Return a value as the record keeps it: as valid JSON, or as its hash if it is too large or deep."""
    encoded = to_json(value, inf_nan_mode="strings")
    is_too_large = max_bytes is not None and len(encoded) > max_bytes
    # Counting brackets is much faster than walking the value, and nearly always settles it.
    brackets = encoded.count(b"[") + encoded.count(b"{")
    if is_too_large or (brackets > MAX_KEPT_DEPTH and nests_deeper(value, MAX_KEPT_DEPTH)):
        return {"$omitted": {"bytes": len(encoded), "sha256": hashlib.sha256(encoded).hexdigest()}}

    if b"NaN" in encoded or b"Infinity" in encoded:
        return from_json(encoded)  # JSON has no such numbers, so they have become strings.
    return value
