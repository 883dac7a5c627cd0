"""Choose which writes of a long solution to mutate.

A mutant costs about as much as the solution, so mutating every write would take time by the square of the
solution's length. Writes that look alike to the grader mostly have the same holes, so a few stand for all.
"""

from collections.abc import Hashable
from random import Random
from typing import Any

from mcpyard.authoring.solution import PlayedSolution
from mcpyard.changes import Change, canonical
from mcpyard.checks import Rows
from mcpyard.grader.matching import read_changes
from mcpyard.matchers import Matcher

SAMPLE_SIZE = 10
MAX_KINDS = 50
"""The sample grows beyond its size to hold a write of each kind, but not beyond this."""


def sample_writes(solution: PlayedSolution) -> list[int]:
    """Return the indexes of the writes to mutate, in order. The choice is the same each time.

    The sample has the first write, the last, and one of each kind. So a single expectation that names
    fewer columns than a thousand others is still tested.
    """
    writes = solution.writes
    if len(writes) <= SAMPLE_SIZE:
        return writes

    middle = writes[1:-1]
    Random(0).shuffle(middle)
    by_preference = [writes[0], writes[-1], *middle]

    kinds = _kinds(solution)
    first_of_kind: dict[Hashable, int] = {}
    for index in by_preference:
        first_of_kind.setdefault(kinds[index], index)

    chosen = {writes[0], writes[-1], *list(first_of_kind.values())[:MAX_KINDS]}
    for index in by_preference:
        if len(chosen) >= SAMPLE_SIZE:
            break
        chosen.add(index)
    return sorted(chosen)


def _kinds(solution: PlayedSolution) -> dict[int, Hashable]:
    """Return each write's kind: its tool, its arguments' names, and the form of the rules for its rows."""
    task = solution.task
    changes = solution.result.changes
    forms = [_rule_form(rule) for rule in [*task.expect, *task.allow]]

    form_by_row = {}
    for change, rule in zip(changes, read_changes(task, changes).takers, strict=True):
        if rule is not None:
            form_by_row[_row_id(change)] = forms[rule]

    kinds: dict[int, Hashable] = {}
    for index in solution.writes:
        call = solution.calls[index]
        rule_forms = frozenset(form_by_row.get(_row_id(change)) for change in call.changes)
        kinds[index] = (call.tool, frozenset(call.arguments), rule_forms)
    return kinds


def _row_id(change: Change) -> bytes:
    return canonical([change.table, change.key])


def _rule_form(rule: Rows) -> bytes:
    """Return what a rule asks about, without the values that it asks for."""
    has_exact_count = rule.count.min == rule.count.max
    return canonical([type(rule).__name__, rule.kind, rule.table, has_exact_count, _form(rule.columns)])


def _form(expected: Any) -> Any:
    """Return the columns and matcher keys in an expected value, with None in place of each plain value."""
    if isinstance(expected, Matcher):
        return _form(expected.tests)
    if isinstance(expected, dict):
        return {key: _form(inner) for key, inner in expected.items()}
    return None
