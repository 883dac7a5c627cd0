"""Set aside what the order of a sum or of JSON keys leaves in a row, which no agent can be asked to match."""

import json
from typing import Any

SIGNIFICANT_DIGITS = 12
DECIMAL_PLACES = 9


def rounded_cell(value: Any) -> Any:
    """Return a value with its floats rounded and the keys of its JSON sorted."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return _rounded(value)
    try:
        return json.dumps(_rounded(json.loads(value)), sort_keys=True, ensure_ascii=False)
    except (ValueError, RecursionError):
        return value


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        # Adding zero turns -0.0 into 0.0.
        return float(f"{round(value, DECIMAL_PLACES):.{SIGNIFICANT_DIGITS}g}") + 0.0
    if isinstance(value, dict):
        return {key: _rounded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_rounded(inner) for inner in value]
    return value
