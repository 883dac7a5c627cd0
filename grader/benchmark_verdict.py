"""Grade a benchmark's task: its own grader gives the score, and our strict verdict stands beside that."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, runtime_checkable

from mcpyard.changes import Change, canonical
from mcpyard.grader.grading import NOTHING_ELSE, change_lines
from mcpyard.interfaces import Inspector
from mcpyard.task import Task
from mcpyard.verdict import Check, Evidence, Finding, Verdict

STRICT = "strict"
"""The named score for whether the state ended as the reference's does, with nothing else changed."""
_THEIRS = "the benchmark's own grader"
_SAME_STATE = "the state ended as the reference's does"


@runtime_checkable
class BenchmarkState(Protocol):
    """An `EpisodeState` that lives beside a benchmark's grader."""

    async def ask_benchmark(self, task: Task, evidence: Evidence) -> Finding: ...


@runtime_checkable
class BenchmarkInspector(Protocol):
    """An `Inspector` that can reach a `BenchmarkState`."""

    def ask_benchmark(self, evidence: Evidence) -> Finding: ...


@dataclass(frozen=True)
class BenchmarkChecker:
    """Finds what a benchmark's own grader says, and what its reference calls change."""

    def find(self, evidence: Evidence, inspector: Inspector) -> Finding:
        assert isinstance(inspector, BenchmarkInspector)
        return inspector.ask_benchmark(evidence)


def benchmark_verdict(evidence: Evidence, finding: Finding, ours: Verdict) -> Verdict:
    """Return the verdict, given the checker's finding. `ours` is the verdict of the task's own checks.

    Its rule that nothing else may change is the strict verdict's business, so it doesn't count here.
    """
    checks = [check for check in ours.checks if check.name != NOTHING_ELSE]
    if finding.crash:
        crashed = Check(_THEIRS, False, f"The benchmark's grader crashed: {finding.crash}", crashed=True)
        return Verdict(0.0, [crashed, *checks], score_checks=ours.score_checks)

    found = finding.value
    score = found["score"] if all(check.passed for check in checks) else 0.0
    passed = found["score"] == 1
    reason = "" if passed else f"The benchmark's grader gave {found['score']:g}. {found['reason']}".strip()

    reference = [Change(**change) for change in found["reference"]]
    missing, unexpected = state_differences(reference, evidence.changes)
    score_checks = [_strict_check(missing, unexpected), *ours.score_checks]
    for name, value in found["scores"].items():
        score_checks.append(Check(name, value, "" if value else f"The benchmark's {name} is 0.", score=name))
    write_diff = partial(_diff, evidence.changes, missing, unexpected)
    return Verdict(score, [Check(_THEIRS, passed, reason), *checks], write_diff, score_checks)


def state_differences(
    reference: Sequence[Change], changes: Sequence[Change]
) -> tuple[list[Change], list[Change]]:
    """Return the reference's changes that an episode lacks, and the episode's that the reference lacks."""
    wanted = {_identity(change): change for change in reference}
    made = {_identity(change): change for change in changes}
    missing = [change for identity, change in wanted.items() if identity not in made]
    unexpected = [change for identity, change in made.items() if identity not in wanted]
    return missing, unexpected


def _identity(change: Change) -> bytes:
    """Return what makes two changes the same. An agent may well send 5 where the reference has 5.0."""
    return canonical([change.table, change.key, _whole_numbers(change.after)])


def _whole_numbers(value: Any) -> Any:
    """Return a value with each whole float as an int, also inside the JSON text of a nested cell."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, dict):
        return {name: _whole_numbers(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(each) for each in value]
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return {"json": _whole_numbers(json.loads(value))}
    return value


def _strict_check(missing: list[Change], unexpected: list[Change]) -> Check:
    if not missing and not unexpected:
        return Check(_SAME_STATE, True, score=STRICT)
    reason = (
        f"Of the reference's changes, {len(missing)} missing. Of the agent's, {len(unexpected)} unexpected."
    )
    return Check(_SAME_STATE, False, reason, score=STRICT)


def _diff(changes: Sequence[Change], missing: list[Change], unexpected: list[Change]) -> list[str]:
    wrong = {id(change) for change in unexpected}
    right = [change for change in changes if id(change) not in wrong]
    return [
        *change_lines(right, "ok"),
        *change_lines(missing, "missing"),
        *change_lines(unexpected, "unexpected"),
    ]
