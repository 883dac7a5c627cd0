"""Every check must pass, and nothing may change that the task doesn't expect or allow."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from mcpyard.changes import Change
from mcpyard.checks import Expectation
from mcpyard.grader.matching import read_changes
from mcpyard.grader.other_checks import other_checks
from mcpyard.grader.rows import differences
from mcpyard.grader.values import Named
from mcpyard.grader.wording import SIGNS, change_line, rows_in_words, show_change, show_count, show_rule
from mcpyard.task import Task
from mcpyard.verdict import Check, Evidence, Verdict

MAX_SHOWN = 20


def grade(task: Task, evidence: Evidence) -> Verdict:
    reading = read_changes(task, evidence.changes)
    taken = list(zip(evidence.changes, reading.takers, reading.fits, strict=True))
    strays = [change for change, taker, _ in taken if taker is None]
    surplus = [bool(fit) for _, taker, fit in taken if taker is None]
    found = Counter(reading.takers)

    checks = [_met(each, found[index], strays, reading.named) for index, each in enumerate(task.expect)]
    checks += _nothing_else(strays, surplus)
    checks += other_checks(task, evidence)
    wanted = [change for change, taker, _ in taken if taker is not None]
    return Verdict(
        _score(checks, task.partial_credit), checks, partial(_whole_diff, task, wanted, found, strays)
    )


def _whole_diff(
    task: Task, wanted: list[Change], found: Counter[int | None], strays: list[Change]
) -> list[str]:
    diff = _diff(wanted, "ok")
    for index, expectation in enumerate(task.expect):
        if (short := expectation.count.min - found[index]) > 0:
            line = f"missing     {SIGNS[expectation.kind]} {expectation.table} {show_rule(expectation)}"
            diff.append(f"{line} ({short} times)" if short > 1 else line)
    return diff + _diff(strays, "unexpected")


def _score(checks: list[Check], partial_credit: bool) -> float:
    failed = [check for check in checks if not check.passed]
    if not failed:
        return 1.0
    if not partial_credit or not all(check.weight for check in failed):
        return 0.0
    return sum(check.weight for check in checks if check.passed) / sum(check.weight for check in checks)


def _met(expectation: Expectation, found: int, strays: list[Change], named: Named) -> Check:
    rows = rows_in_words(show_count(expectation.count), expectation.kind, expectation.table)
    asked = f"{rows}: {show_rule(expectation)}"
    if found >= expectation.count.min:
        return Check(expectation.name or asked, True, weight=expectation.credit)
    reason = f"Expected {asked}, but found {found or 'none'}."
    alike = [c for c in strays[:1000] if (c.kind, c.table) == (expectation.kind, expectation.table)]
    if nearest := min((list(differences(expectation, c, named)) for c in alike), key=len, default=None):
        reason += f" In the nearest row, {' and '.join(nearest)}."
    return Check(expectation.name or asked, False, reason, expectation.credit)


def _nothing_else(strays: list[Change], surplus: list[bool]) -> Iterator[Check]:
    name = "nothing else changed"
    if not strays:
        yield Check(name, True)
    for change, is_surplus in zip(strays[:MAX_SHOWN], surplus, strict=False):
        what = f"{rows_in_words('1', change.kind, change.table)}: {show_change(change)}"
        yield Check(
            name, False, f"Unexpected: {what}{', one more than the task asks for' if is_surplus else ''}."
        )
    if len(strays) > MAX_SHOWN:
        yield Check(name, False, f"There are {len(strays) - MAX_SHOWN} more unexpected changes.")


def _diff(changes: Sequence[Change], label: str) -> list[str]:
    lines = [f"{label:<12}{change_line(change)}" for change in changes[:MAX_SHOWN]]
    return lines + [f"{label:<12}… and {len(changes) - MAX_SHOWN} more"] * (len(changes) > MAX_SHOWN)
