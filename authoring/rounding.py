"""Set aside what the order of a sum or of JSON keys leaves in a row, which no agent can be asked to match."""

import json
from dataclasses import replace
from typing import Any

from mcpyard.results import Result

SIGNIFICANT_DIGITS = 12
DECIMAL_PLACES = 9


def with_rounded_rows(result: Result) -> Result:
    """Return a result whose new rows have their floats rounded and the keys of their JSON sorted."""
    changes = []
    for change in result.changes:
        after = change.after
        if after is not None:
            after = {column: _rounded_cell(value) for column, value in after.items()}
        changes.append(replace(change, after=after))
    return result.model_copy(update={"changes": changes})


def _rounded_cell(value: Any) -> Any:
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
