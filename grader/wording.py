"""Changes and expectations in words, and as the lines of a diff."""

import json
import re
import sys
from collections.abc import Callable
from typing import Any

from mcpyard.changes import Change, Row
from mcpyard.checks import Rows, Span
from mcpyard.matchers import Matcher

SIGNS = {"added": "+", "changed": "~", "removed": "-"}
_PLACES = {"added": "added to", "changed": "changed in", "removed": "removed from"}
_ANY_ROW = "{ any row }"
_BARE_KEY = re.compile(r"[\w-]+", re.ASCII)
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def show_value(value: Any) -> str:
    """Return a value as JSON, cut short if it is long."""
    text = _as_json(value)
    if len(text) <= 80:
        return text
    return f"{text[:70]}… ({len(text)} characters)"


def show_row(row: Row) -> str:
    if not row:
        return _ANY_ROW
    cells = ", ".join(f"{column} = {show_value(value)}" for column, value in row.items())
    return f"{{ {cells} }}"


def show_change(change: Change) -> str:
    """Return an added or removed row whole, and of a changed row its key and the columns that differ."""
    if change.before is None or change.after is None:
        return show_row(change.before or change.after or {})

    before = {column: change.before.get(column) for column in change.columns}
    after = {column: change.after.get(column) for column in change.columns}
    return f"{show_row(change.key | before)} -> {show_row(after)}"


def show_wanted(wanted: Any, show: Callable[[Any], str] = show_value) -> str:
    """Return a value or a matcher as a task would write it. `show` writes the plain values."""
    if isinstance(wanted, Matcher):
        wanted = wanted.tests
    if isinstance(wanted, list):
        items = ", ".join(show_wanted(inner, show) for inner in wanted)
        return f"[{items}]"
    if not isinstance(wanted, dict):
        return show(wanted)

    pairs = []
    for key, inner in wanted.items():
        written_key = key if _BARE_KEY.fullmatch(key) else show(key)
        pairs.append(f"{written_key} = {show_wanted(inner, show)}")
    return f"{{ {', '.join(pairs)} }}"


def show_rule(rule: Rows) -> str:
    """Return what an expectation or an allowance asks of a row."""
    columns = rule.row or rule.where
    text = show_wanted(columns) if columns else _ANY_ROW
    if rule.to:
        text += f" -> {show_wanted(rule.to)}"
    return text


def show_count(count: Span) -> str:
    """Return a count in words, such as "no", "2" or "at least 1"."""
    if count.max == 0:
        return "no"
    if count.min == count.max:
        return str(count.min)
    if count.max == sys.maxsize:
        return f"at least {count.min}"
    if count.min == 0:
        return f"at most {count.max}"
    return f"{count.min} to {count.max}"


def counted(count: str, noun: str) -> str:
    """Return a count in words with its noun, which is plural unless the count ends in the number 1."""
    if count.split()[-1] == "1":
        return f"{count} {noun}"
    return f"{count} {noun}s"


def rows_in_words(count: str, kind: str, table: str) -> str:
    """Return words such as "2 rows added to orders"."""
    return f"{counted(count, 'row')} {_PLACES[kind]} {table}"


def change_line(change: Change) -> str:
    """Return a change as a line of a diff."""
    return f"{SIGNS[change.kind]} {change.table} {show_change(change)}"
