"""Whether one change is what one rule asks for, and if not, how it differs."""

from collections.abc import Iterator
from typing import Any

from mcpyard.changes import Change
from mcpyard.checks import Rows
from mcpyard.grader.values import Named, Scope, matches
from mcpyard.grader.wording import show_value, show_wanted


def fits(rule: Rows, change: Change, named: Named) -> bool:
    """Return whether a rule can take a change. A ref to a name that isn't in `named` rules nothing out."""
    if change.table != rule.table or change.kind != rule.kind:
        return False
    if next(_wrong_columns(rule, change, named), None):
        return False
    return not _columns_changed_too(rule, change)


def differences(rule: Rows, change: Change, named: Named) -> list[str]:
    """Return, in words, each way in which a change of the rule's table and kind doesn't fit the rule."""
    found = []
    for side, column, value, wanted in _wrong_columns(rule, change, named):
        verb = "was" if side == "where" else "is"
        found.append(f"{column} {verb} {show_value(value)}, not {show_wanted(wanted)}")
    for column in _columns_changed_too(rule, change):
        found.append(f"{column} changed too")
    return found


def wanted_columns(rule: Rows) -> Iterator[tuple[str, str, Any]]:
    """Yield each column that a rule names: its side (`where`, `row` or `to`), its name and what is wanted."""
    for side, columns in (("where", rule.where), ("row", rule.row), ("to", rule.to)):
        for column, wanted in columns.items():
            yield side, column, wanted


def _wrong_columns(rule: Rows, change: Change, named: Named) -> Iterator[tuple[str, str, Any, Any]]:
    """Yield the side, name, value and wanted value of each column that doesn't match."""
    before = change.before or {}
    after = change.after or {}
    for side, column, wanted in wanted_columns(rule):
        row = before if side == "where" else after
        value = row.get(column)
        if not matches(wanted, value, Scope(named, before.get(column))):
            yield side, column, value, wanted


def _columns_changed_too(rule: Rows, change: Change) -> list[str]:
    if change.kind != "changed":
        return []
    return [column for column in change.columns if column not in rule.to]
