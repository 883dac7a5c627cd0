"""The kinds of finding in an audit. A rule tells them apart, with no judgement and no list of known cases."""

import json
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from mcpyard.authoring.audit_trials import Trial
from mcpyard.authoring.holes import Hole
from mcpyard.authoring.mutants import MutantGroup, Requirement
from mcpyard.changes import Change, canonical
from mcpyard.grader.benchmark_verdict import state_differences


class FindingKind(StrEnum):
    REFERENCE_FAILS = "reference-fails"
    NOTHING_PASSES = "nothing-passes"
    GRADER_CRASHES = "grader-crashes"
    SAME_WORK_FAILS = "same-work-fails"
    PAIRED_LISTS = "paired-lists"
    LEFT_TO_JUDGE = "left-to-judge"
    MISSING_WRITE = "missing-write"
    WRONG_ARGUMENT = "wrong-argument"
    STORED_ORDER = "stored-order"
    EXTRA_WRITE = "extra-write"

    @property
    def is_defect(self) -> bool:
        """Whether it is a defect whatever the task's words say."""
        return self in _DEFECTS

    @property
    def shows_each_place(self) -> bool:
        """Whether a task's report has every finding of this kind, and not only the first."""
        return self in (FindingKind.MISSING_WRITE, FindingKind.WRONG_ARGUMENT)

    @property
    def meaning(self) -> str:
        return f"{self}: {(_DEFECTS | _NOTES)[self]}"


_DEFECTS = {
    FindingKind.REFERENCE_FAILS: "the benchmark's own reference calls and reply don't pass.",
    FindingKind.NOTHING_PASSES: "an agent that makes no call and says nothing gets a score.",
    FindingKind.GRADER_CRASHES: "the grader raises an exception on a nearly right run.",
    FindingKind.SAME_WORK_FAILS: "the same calls in another order give the same results and state, and fail.",
    FindingKind.PAIRED_LISTS: "the same pairs in another order make the tool store other values.",
}
_NOTES = {
    FindingKind.LEFT_TO_JUDGE: "only the benchmark's model judge, which is left out, could fail this.",
    FindingKind.MISSING_WRITE: "it is a defect if the task asks for the write that is missing.",
    FindingKind.WRONG_ARGUMENT: "it is a defect if the task fixes this value, and not if it is free text.",
    FindingKind.STORED_ORDER: "only the order in a stored list differs. It is a defect unless that matters.",
    FindingKind.EXTRA_WRITE: "the grader doesn't look at this write, which may be harmless.",
}
_KIND_OF_MISTAKE = {
    "drop": FindingKind.MISSING_WRITE,
    "stop": FindingKind.MISSING_WRITE,
    "argument": FindingKind.WRONG_ARGUMENT,
    "repeat": FindingKind.EXTRA_WRITE,
    "extra": FindingKind.EXTRA_WRITE,
}


@dataclass(frozen=True, kw_only=True)
class AuditFinding(Hole):
    """A hole or a note in someone else's grader, with the script that repeats it."""

    kind: FindingKind
    script: dict[str, Any]


def finding_kind(group: MutantGroup, trial: Trial, reference: Trial) -> FindingKind | None:
    """Return what a mutant's trial shows, or None if the grader was right about it."""
    if trial.crashed:
        return FindingKind.GRADER_CRASHES
    if group.requirement is Requirement.SCORES_ZERO and trial.score > 0:
        return FindingKind.NOTHING_PASSES

    is_same_state = not any(state_differences(reference.changes, trial.changes))
    if group.requirement is Requirement.FAILS_IF_STATE_DIFFERS and trial.passed and not is_same_state:
        return _KIND_OF_MISTAKE.get(group.name.partition(":")[0])
    if group.requirement is Requirement.PASSES_IF_STATE_IS_SAME and not trial.passed:
        return _failed_reordering(group, trial, reference, is_same_state)
    return None


def _failed_reordering(
    group: MutantGroup, trial: Trial, reference: Trial, is_same_state: bool
) -> FindingKind | None:
    if group.may_change_work or trial.refusals > reference.refusals:
        return None
    if is_same_state:
        return FindingKind.SAME_WORK_FAILS if trial.results == reference.results else None

    if _unordered(trial.changes) == _unordered(reference.changes):
        return FindingKind.STORED_ORDER
    moves_paired_lists = "+" in group.name
    return FindingKind.PAIRED_LISTS if moves_paired_lists else None


def _unordered(changes: list[Change]) -> Any:
    """Return some changed rows without the order of any list, be that a table or inside a cell."""
    rows = []
    for change in changes:
        row = dict(change.after or {})
        if isinstance(row.get("_key"), int):
            del row["_key"]
        rows.append({change.table: row})
    return _with_sorted_lists(rows)


def _with_sorted_lists(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("[", "{")):  # A nested cell is JSON text.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        return {name: _with_sorted_lists(each) for name, each in value.items()}
    if isinstance(value, list):
        return sorted(map(_with_sorted_lists, value), key=canonical)
    return value
