"""A run's statistics. The unit is the task, because attempts at one task are not independent samples."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import comb, sqrt
from statistics import fmean, variance
from typing import get_args

from mcpyard.reports.intervals import Interval, Z, sign_test, t_quantile, wilson
from mcpyard.reports.run_index import Summary
from mcpyard.verdict import AnswerStatus

MAX_K = 100


@dataclass(frozen=True)
class Tally:
    """The figures of one task or a whole run. Errors have no score, so they count only as errors."""

    passed: int
    failed: int
    errors: int
    score: float | None
    interval: Interval | None
    """The score's 95% confidence interval."""
    calls: float | None
    seconds: float | None
    """Like the calls, a mean over graded episodes."""
    input_tokens: int | None
    output_tokens: int | None
    """Totals, over all episodes."""
    retries: int
    answers: dict[str, int]
    """How many typed answers were right, wrong, missing and malformed. Empty if no task asked for one."""

    @property
    def graded(self) -> int:
        return self.passed + self.failed


@dataclass(frozen=True)
class NamedScore:
    """The rate of one named score, computed as the main score is, over the tasks that have it."""

    score: float
    interval: Interval
    tasks: int
    episodes: int


@dataclass(frozen=True)
class Statistics:
    """The figures of a run, and of each of its tasks."""

    overall: Tally
    tasks: dict[str, Tally]
    pass_at_k: list[float]
    """The chance that any of k attempts passes, from k = 1."""
    pass_hat_k: list[float]
    """The chance that all k attempts pass."""
    mixed: list[str]
    """The tasks whose attempts were graded against different versions, as when `regrade` left some out."""
    scores: dict[str, NamedScore]


def statistics(rows: Sequence[Summary]) -> Statistics:
    """Return the statistics of a run's episodes."""
    groups = by_task(rows)
    tasks = {name: _task_tally(attempts) for name, attempts in groups.items()}

    graded_tasks = [tally for tally in tasks.values() if tally.score is not None]
    scores = [tally.score for tally in tasks.values() if tally.score is not None]
    episodes = sum(tally.graded for tally in graded_tasks)
    overall = _tally(rows, scores, _effective_size(scores, episodes))

    fewest_attempts = min((tally.graded for tally in graded_tasks), default=0)
    pass_at_k = []
    pass_hat_k = []
    for k in range(1, min(fewest_attempts, MAX_K) + 1):
        pass_at_k.append(fmean(1 - _all_among(tally.failed, tally.graded, k) for tally in graded_tasks))
        pass_hat_k.append(fmean(_all_among(tally.passed, tally.graded, k) for tally in graded_tasks))

    mixed = [name for name, attempts in groups.items() if _is_mixed(attempts)]
    return Statistics(overall, tasks, pass_at_k, pass_hat_k, mixed, _named_scores(rows))


def _named_scores(rows: Iterable[Summary]) -> dict[str, NamedScore]:
    """Return the rate of each named score, in the order of the names."""
    values: dict[str, dict[str, list[float]]] = {}  # By the score's name, and then by task.
    for row in rows:
        for name, value in row.named_scores.items():
            values.setdefault(name, {}).setdefault(row.task, []).append(value)

    rates = {}
    for name, of_tasks in sorted(values.items()):
        task_scores = [fmean(attempts) for attempts in of_tasks.values()]
        episodes = sum(map(len, of_tasks.values()))
        score = fmean(task_scores)
        interval = wilson(score, _effective_size(task_scores, episodes))
        rates[name] = NamedScore(score, interval, len(task_scores), episodes)
    return rates


def by_task(rows: Iterable[Summary]) -> dict[str, list[Summary]]:
    """Group episodes by the name of their task."""
    groups: dict[str, list[Summary]] = {}
    for row in rows:
        groups.setdefault(row.task, []).append(row)
    return groups


def _is_mixed(attempts: Iterable[Summary]) -> bool:
    """Return whether the attempts were graded against more than one version of their task."""
    return len({row.task_checksum for row in attempts if row.score is not None}) > 1


def _all_among(some: int, n: int, k: int) -> float:
    """Return the chance that k attempts drawn from n without replacement are all among `some`."""
    return comb(some, k) / comb(n, k)


def _effective_size(task_scores: Sequence[float], episodes: int) -> float:
    """Return how many independent episodes would tell as much as these do, after Korn and Graubard."""
    tasks = len(task_scores)
    if tasks < 2:
        return tasks

    mean = fmean(task_scores)
    spread = variance(task_scores) / tasks * (t_quantile(tasks - 1) / Z) ** 2
    if mean in (0, 1) or spread == 0:
        return tasks

    size = mean * (1 - mean) / spread
    return min(max(size, tasks), episodes)


def _task_tally(rows: Sequence[Summary]) -> Tally:
    scores = _scores(rows)
    return _tally(rows, scores, len(scores))


def _tally(rows: Sequence[Summary], scores: Sequence[float], sample_size: float) -> Tally:
    statuses = Counter(row.status for row in rows)
    graded = [row for row in rows if row.score is not None]
    score = _mean(scores)
    has_tokens = any(row.input_tokens is not None for row in rows)
    return Tally(
        passed=statuses["passed"],
        failed=statuses["failed"],
        errors=statuses["error"],
        score=score,
        interval=None if score is None else wilson(score, sample_size),
        calls=_mean([row.calls for row in graded]),
        seconds=_mean([row.seconds for row in graded]),
        input_tokens=sum(row.input_tokens or 0 for row in rows) if has_tokens else None,
        output_tokens=sum(row.output_tokens or 0 for row in rows) if has_tokens else None,
        retries=sum(row.retries for row in rows),
        answers=_answer_counts(rows),
    )


def _answer_counts(rows: Iterable[Summary]) -> dict[str, int]:
    counts = Counter(row.answer for row in rows if row.answer is not None)
    if not counts:
        return {}
    return {status: counts[status] for status in get_args(AnswerStatus)}


def _scores(rows: Iterable[Summary]) -> list[float]:
    return [row.score for row in rows if row.score is not None]


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


@dataclass(frozen=True)
class Comparison:
    """How a second run did against a first, task by task."""

    differences: dict[str, float]
    """The second run's score less the first's, for each task that can be compared."""
    left_out: dict[str, str]
    """Why each other task can't be compared."""
    mean: float | None
    interval: Interval | None
    better: int
    worse: int
    p_value: float


def compare(first: Sequence[Summary], second: Sequence[Summary]) -> Comparison:
    """Compare the episodes of two runs. Tasks are paired by name."""
    before = by_task(row for row in first if row.score is not None)
    after = by_task(row for row in second if row.score is not None)

    differences = {}
    left_out = {}
    for name in sorted({row.task for row in (*first, *second)}):
        if name not in before or name not in after:
            left_out[name] = "not graded in both runs"
        elif _is_mixed(before[name] + after[name]):
            left_out[name] = "the task has changed"
        else:
            difference = fmean(_scores(after[name])) - fmean(_scores(before[name]))
            differences[name] = round(difference, 12)

    values = list(differences.values())
    better = sum(value > 0 for value in values)
    worse = sum(value < 0 for value in values)
    interval = _paired_interval(values) if values else None
    return Comparison(differences, left_out, _mean(values), interval, better, worse, sign_test(better, worse))


def _paired_interval(differences: Sequence[float]) -> Interval:
    """Return Agresti and Min's interval. Its two added pairs keep it wide when tasks are few or all agree."""
    n = len(differences) + 2
    mean = sum(differences) / n
    mean_square = (sum(difference * difference for difference in differences) + 1) / n
    margin = Z * sqrt((mean_square - mean**2) / n)
    return max(mean - margin, -1), min(mean + margin, 1)
