"""Values and changed rows as text, cut to sizes that a browser can draw. As text, they lose no digit."""

import json
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

from mcpyard.changes import Change

MAX_TEXT = 20_000
MAX_CELL = 500
MAX_CHANGES = 100
CONTEXT = 40
"""How many characters are shown before the first difference in a long value."""

Json = dict[str, Any]


def as_text(value: Any, limit: int = MAX_TEXT) -> str:
    """Return a string as it is and another value as JSON, cut to `limit` characters."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… ({len(text):,} characters in all)"


def changes_data(changes: Sequence[Change]) -> Json:
    """Return the first changes, and how many more there are."""
    shown = [
        {"kind": change.kind, "table": change.table, "cells": list(_cells(change))}
        for change in changes[:MAX_CHANGES]
    ]
    return {"changes": shown, "moreChanges": len(changes) - len(shown)}


def _cells(change: Change) -> Iterator[list[str]]:
    """Yield each cell's column and value, followed by its new value if it was edited."""
    edited_columns = change.columns
    row = (change.after or {}) | (change.before or {})
    for column, value in row.items():
        if change.before and change.after and column in edited_columns:
            yield [column, *_edit(_cell_text(change.before, column), _cell_text(change.after, column))]
        elif change.kind != "changed" or column in change.key:
            yield [column, _shown(json.dumps(value, ensure_ascii=False))]


def _cell_text(row: Json, column: str) -> str:
    if column not in row:
        return "(absent)"
    return json.dumps(row[column], ensure_ascii=False)


def _edit(before: str, after: str) -> list[str]:
    """Return a cell's two texts. Long ones start near their first difference, or the cut might hide it."""
    start = len(commonprefix([before, after])) - CONTEXT  # noqa: RUF071
    if max(len(before), len(after)) <= MAX_CELL or start <= 0:
        return [_shown(before), _shown(after)]
    return [_shown(before, start), _shown(after, start)]


def _shown(whole: str, start: int = 0) -> str:
    """Return up to `MAX_CELL` characters of a value's JSON, with the unprintable ones escaped."""
    text = whole[start : start + MAX_CELL]
    if start > 0:
        text = f"…{text}"
    if start + MAX_CELL < len(whole):
        text += f"… ({len(whole):,} characters in all)"
    if text.isprintable():
        return text
    return "".join(map(_visible, text))


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    return json.dumps(character).strip('"')
