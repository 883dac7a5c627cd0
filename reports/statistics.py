"""A run's numbers. The unit is the task: its attempts are alike, so they are not independent samples."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import comb, sqrt
from statistics import fmean, variance

from mcpyard.reports.intervals import Interval, Z, sign_test, t_quantile, wilson
from mcpyard.reports.run_index import Summary

MAX_K = 100


@dataclass(frozen=True)
class Tally:
    """Errors have no score, so they count only as errors."""

    passed: int
    failed: int
    errors: int
    score: float | None
    interval: Interval | None
    """Of 95%."""
    calls: float | None
    seconds: float | None
    """Like the calls, a mean over graded episodes."""
    input_tokens: int | None
    output_tokens: int | None
    """Totals, over all episodes."""
    retries: int


@dataclass(frozen=True)
class Statistics:
    overall: Tally
    tasks: dict[str, Tally]
    pass_at_k: list[float]
    """The chance that any of k attempts passes, from k = 1."""
    pass_hat_k: list[float]
    """The chance that all do."""
    mixed: list[str]
    """The tasks whose attempts were graded against different versions, as when `regrade` left some out."""


def statistics(rows: Sequence[Summary]) -> Statistics:
    groups = by_task(rows)
    tasks = {name: _task_tally(attempts) for name, attempts in groups.items()}
    graded = [tally for tally in tasks.values() if tally.score is not None]
    scores = [tally.score for tally in tasks.values() if tally.score is not None]
    counts = [(tally.passed + tally.failed, tally.passed) for tally in graded]
    episodes = sum(n for n, _ in counts)
    overall = _tally(rows, scores, _effective_size(scores, episodes))
    ks = range(1, min(min((n for n, _ in counts), default=0), MAX_K) + 1)
    return Statistics(
        overall,
        tasks,
        [fmean(1 - _all_among(n - passed, n, k) for n, passed in counts) for k in ks],
        [fmean(_all_among(passed, n, k) for n, passed in counts) for k in ks],
        [name for name, attempts in groups.items() if _is_mixed(attempts)],
    )


def by_task(rows: Iterable[Summary]) -> dict[str, list[Summary]]:
    groups: dict[str, list[Summary]] = {}
    for row in rows:
        groups.setdefault(row.task, []).append(row)
    return groups


def _is_mixed(attempts: Iterable[Summary]) -> bool:
    return len({row.task_checksum for row in attempts if row.score is not None}) > 1


def _all_among(some: int, n: int, k: int) -> float:
    """The chance that k attempts drawn from n without replacement are all among `some`."""
    return comb(some, k) / comb(n, k)


def _effective_size(task_scores: Sequence[float], episodes: int) -> float:
    """How many independent episodes would tell as much as these do, after Korn and Graubard."""
    tasks = len(task_scores)
    if tasks < 2 or (mean := fmean(task_scores)) in (0, 1):
        return tasks
    spread = variance(task_scores) / tasks * (t_quantile(tasks - 1) / Z) ** 2
    return min(max(mean * (1 - mean) / spread, tasks), episodes) if spread else tasks


def _task_tally(rows: Sequence[Summary]) -> Tally:
    scores = [row.score for row in rows if row.score is not None]
    return _tally(rows, scores, len(scores))


def _tally(rows: Sequence[Summary], scores: Sequence[float], size: float) -> Tally:
    statuses, graded = Counter(row.status for row in rows), [row for row in rows if row.score is not None]
    counted = any(row.input_tokens is not None for row in rows)
    return Tally(
        passed=statuses["passed"],
        failed=statuses["failed"],
        errors=statuses["error"],
        score=fmean(scores) if graded else None,
        interval=wilson(fmean(scores), size) if graded else None,
        calls=fmean(row.calls for row in graded) if graded else None,
        seconds=fmean(row.seconds for row in graded) if graded else None,
        input_tokens=sum(row.input_tokens or 0 for row in rows) if counted else None,
        output_tokens=sum(row.output_tokens or 0 for row in rows) if counted else None,
        retries=sum(row.retries for row in rows),
    )


@dataclass(frozen=True)
class Comparison:
    differences: dict[str, float]
    """The second run's score less the first's, for each task that can be compared."""
    left_out: dict[str, str]
    """Why each other task can't."""
    mean: float | None
    interval: Interval | None
    better: int
    worse: int
    p_value: float


def compare(first: Sequence[Summary], second: Sequence[Summary]) -> Comparison:
    differences, left_out = {}, {}
    before, after = (by_task(row for row in rows if row.score is not None) for rows in (first, second))
    for name in sorted({row.task for row in (*first, *second)}):
        if name not in before or name not in after:
            left_out[name] = "not graded in both runs"
        elif _is_mixed(before[name] + after[name]):
            left_out[name] = "the task has changed"
        else:
            old, new = (fmean(row.score or 0 for row in side[name]) for side in (before, after))
            differences[name] = round(new - old, 12)
    values = list(differences.values())
    better, worse = sum(value > 0 for value in values), sum(value < 0 for value in values)
    mean, interval = (fmean(values), _paired_interval(values)) if values else (None, None)
    return Comparison(differences, left_out, mean, interval, better, worse, sign_test(better, worse))


def _paired_interval(differences: Sequence[float]) -> Interval:
    """Agresti and Min's: two made-up pairs keep it honest when the tasks are few or all agree."""
    n = len(differences) + 2
    mean = sum(differences) / n
    margin = Z * sqrt(((sum(d * d for d in differences) + 1) / n - mean**2) / n)
    return max(mean - margin, -1), min(mean + margin, 1)
