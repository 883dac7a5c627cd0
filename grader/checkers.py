"""Gather what a task's SQL and Python checks find, so that the grader itself runs nothing."""

from dataclasses import dataclass, replace

from mcpyard.checks import PythonCheck
from mcpyard.grader.evidence_check import CounterfactualChecker
from mcpyard.interfaces import Checker, Inspector
from mcpyard.task import Task
from mcpyard.task_keys import TaskKeys
from mcpyard.verdict import Evidence, Finding

_MAX_QUICK_ENTRIES = 10
_MAX_QUICK_CHARACTERS = 5000
"""A matcher reads about a million characters a second, so this much evidence takes it milliseconds."""


@dataclass(frozen=True)
class SqlChecker:
    """Finds the rows that a query gives on the final state."""

    sql: str

    def find(self, evidence: Evidence, inspector: Inspector) -> Finding:
        return inspector.query(self.sql)


@dataclass(frozen=True)
class PythonChecker:
    """Finds what one of the task's functions says about the evidence."""

    check: PythonCheck

    def find(self, evidence: Evidence, inspector: Inspector) -> Finding:
        return inspector.run_check(self.check, evidence)


def has_checkers(task: Task) -> bool:
    """Return whether grading the task runs any of its author's SQL or code."""
    return bool(task.sql or task.python) or any(turn.sql or turn.python for _, turn in task.turns)


def is_quick_to_grade(task: Task, evidence: Evidence) -> bool:
    """Return whether grading needs no inspector, and has little evidence to go through."""
    if has_checkers(task) or task.evidence or task.is_benchmark or task.is_conversation:
        return False
    if len(evidence.changes) + len(evidence.calls) > _MAX_QUICK_ENTRIES:
        return False
    return len(repr(evidence)) <= _MAX_QUICK_CHARACTERS  # One row or reply alone can hold a megabyte.


def with_findings(task: Task, evidence: Evidence, inspector: Inspector) -> Evidence:
    """Return the evidence with the findings of the task's checkers added."""
    if task.evidence:
        shown = {sql: CounterfactualChecker(sql).find(evidence, inspector) for _, sql in task.counterfactuals}
        evidence = replace(evidence, counterfactuals=shown)
    if not has_checkers(task):
        return evidence

    # Queries come first, because a Python check may read their rows.
    queries = {sql: _confirmed(SqlChecker(sql), evidence, inspector) for _, sql in task.queries}
    return with_functions(task, replace(evidence, queries=queries), inspector)


def with_functions(task: TaskKeys, evidence: Evidence, inspector: Inspector) -> Evidence:
    """Return the evidence with what the Python checks of a task, or of one turn, say about it."""
    functions = [_confirmed(PythonChecker(check), evidence, inspector) for check in task.python]
    return replace(evidence, functions=functions)


def _confirmed(checker: Checker, evidence: Evidence, inspector: Inspector) -> Finding:
    """Return a checker's finding. A crash stands only if it repeats on the same evidence."""
    finding = checker.find(evidence, inspector)
    if finding.crash:
        return checker.find(evidence, inspector)
    return finding
