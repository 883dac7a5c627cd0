"""Grade evidence. Every check must pass, and nothing may change that the task doesn't expect or allow."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from mcpyard.changes import Change
from mcpyard.checks import Expectation
from mcpyard.grader.matching import read_changes
from mcpyard.grader.other_checks import other_checks
from mcpyard.grader.rows import differences, fits
from mcpyard.grader.values import Named
from mcpyard.grader.wording import SIGNS, change_line, rows_in_words, show_change, show_count, show_rule
from mcpyard.task_keys import TaskKeys
from mcpyard.verdict import Check, Evidence, Verdict

MAX_SHOWN = 20
MAX_COMPARISONS = 20_000
"""How many unexpected rows are compared with unmet expectations, in all, to name the nearest row of each."""
MAX_COMPARISONS_EACH = 1000

NOTHING_ELSE = "nothing else changed"


def grade(task: TaskKeys, evidence: Evidence) -> Verdict:
    """Return the score, and each check's outcome. This runs nothing: the findings are in the evidence."""
    rules = _main_row_rules(task)
    matching = read_changes(rules, evidence.changes)
    taken_by_rule = Counter(matching.takers)

    taken = []
    unexpected = []
    is_surplus = []
    for change, taker, fitting in zip(evidence.changes, matching.takers, matching.fits, strict=True):
        if taker is None:
            unexpected.append(change)
            is_surplus.append(bool(fitting))
        else:
            taken.append(change)

    counts = [taken_by_rule[rule] for rule in range(len(rules.expect))]
    checks = _check_expectations(rules, counts, unexpected, matching.named)
    checks += _check_nothing_else(unexpected, is_surplus)

    score_checks = []
    for expectation in task.expect:
        if expectation.score is not None:
            score_checks.append(_check_for_named_score(expectation, evidence.changes, matching.named))
    for check in other_checks(task, evidence):
        if check.score is None:
            checks.append(check)
        else:
            score_checks.append(check)

    write_diff = partial(_diff, rules, counts, taken, unexpected)
    return Verdict(total_score(checks, task.partial_credit), checks, write_diff, score_checks)


def _main_row_rules(task: TaskKeys) -> TaskKeys:
    """Return the rules on rows as the main score sees them: a named score's rows are only allowed."""
    main = [expectation for expectation in task.expect if expectation.score is None]
    if len(main) == len(task.expect):
        return task

    optional: list[Any] = [expectation for expectation in task.expect if expectation.score is not None]
    allow = [*task.allow, *optional]
    return TaskKeys.model_construct(expect=main, allow=allow, partial_credit=task.partial_credit)


def _check_for_named_score(expectation: Expectation, changes: Sequence[Change], named: Named) -> Check:
    """Return whether the right number of changes fit an expectation, whichever rules have taken them."""
    found = sum(fits(expectation, change, named) for change in changes)
    asked = _show_expectation(expectation)
    is_met = expectation.count.min <= found <= expectation.count.max
    reason = "" if is_met else f"Expected {asked}, but found {found or 'none'}."
    return Check(expectation.name or asked, is_met, reason, score=expectation.score)


def total_score(checks: list[Check], partial_credit: bool) -> float:
    """Return the score that some checks come to. Unlike `sum`, `fsum` rounds alike on every Python."""
    failed = [check for check in checks if not check.passed]
    if not failed:
        return 1.0

    failed_a_required_check = any(check.weight == 0 for check in failed)
    if not partial_credit or failed_a_required_check:
        return 0.0

    earned = math.fsum(check.weight for check in checks if check.passed)
    return earned / math.fsum(check.weight for check in checks)


def _check_expectations(
    task: TaskKeys, counts: list[int], unexpected: list[Change], named: Named
) -> list[Check]:
    """Return a check for each expectation, given how many changes each has taken."""
    unmet = sum(found < each.count.min for each, found in zip(task.expect, counts, strict=True))
    comparisons_each = min(MAX_COMPARISONS_EACH, MAX_COMPARISONS // max(unmet, 1))
    compared = unexpected[:comparisons_each]

    checks = []
    for expectation, found in zip(task.expect, counts, strict=True):
        asked = _show_expectation(expectation)
        is_met = found >= expectation.count.min

        reason = ""
        if not is_met:
            reason = f"Expected {asked}, but found {found or 'none'}."
            if nearest := _nearest_differences(expectation, compared, named):
                reason += f" In the nearest row, {' and '.join(nearest)}."
        checks.append(Check(expectation.name or asked, is_met, reason, expectation.credit))
    return checks


def _nearest_differences(expectation: Expectation, changes: list[Change], named: Named) -> list[str]:
    """Return how the change that comes nearest to an expectation differs from it."""
    of_each = []
    for change in changes:
        if change.kind == expectation.kind and change.table == expectation.table:
            of_each.append(differences(expectation, change, named))
    return min(of_each, key=len, default=[])


def _show_expectation(expectation: Expectation) -> str:
    rows = rows_in_words(show_count(expectation.count), expectation.kind, expectation.table)
    return f"{rows}: {show_rule(expectation)}"


def _check_nothing_else(unexpected: list[Change], is_surplus: list[bool]) -> list[Check]:
    """Return a failed check for each of the first unexpected changes, or one that passed."""
    if not unexpected:
        return [Check(NOTHING_ELSE, True)]

    reasons = []
    for change, fits_a_rule in zip(unexpected[:MAX_SHOWN], is_surplus, strict=False):
        reason = f"Unexpected: {rows_in_words('1', change.kind, change.table)}: {show_change(change)}"
        if fits_a_rule:
            reason += ", one more than the task asks for"
        reasons.append(f"{reason}.")
    if len(unexpected) > MAX_SHOWN:
        reasons.append(f"There are {len(unexpected) - MAX_SHOWN} more unexpected changes.")
    return [Check(NOTHING_ELSE, False, reason) for reason in reasons]


def _diff(task: TaskKeys, counts: list[int], taken: list[Change], unexpected: list[Change]) -> list[str]:
    """Return the lines that list the right changes, the missing ones and the unexpected ones."""
    lines = change_lines(taken, "ok")
    for expectation, found in zip(task.expect, counts, strict=True):
        missing = expectation.count.min - found
        if missing <= 0:
            continue

        line = f"missing     {SIGNS[expectation.kind]} {expectation.table} {show_rule(expectation)}"
        if missing > 1:
            line += f" ({missing} times)"
        lines.append(line)
    return lines + change_lines(unexpected, "unexpected")


def change_lines(changes: Sequence[Change], label: str) -> list[str]:
    lines = [f"{label:<12}{change_line(change)}" for change in changes[:MAX_SHOWN]]
    if len(changes) > MAX_SHOWN:
        lines.append(f"{label:<12}… and {len(changes) - MAX_SHOWN} more")
    return lines
