"""A run's statistics. The unit is the family or else the task, whose episodes are not independent samples.

Errors never raise a figure: each counts as a failure with a score of 0. Only the high end of a range or of an
interval counts them as 1.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import comb, fsum
from statistics import fmean, variance
from typing import NamedTuple, get_args

from mcpyard.reports.attempts import (
    TaskAttempts,
    attempts_by_task,
    by_cluster,
    fewest_samples,
    mean_of_ranges,
    mean_range,
)
from mcpyard.reports.intervals import Interval, Z, t_quantile, wilson
from mcpyard.reports.run_index import Summary
from mcpyard.verdict import AnswerStatus

MAX_K = 100
MAX_REFUSAL_CHARACTERS = 200
_ROUNDING_ERROR = 1e-24


@dataclass(frozen=True)
class Tally:
    """The figures of one task or a whole run."""

    passed: int
    failed: int
    errors: int
    unscored: int
    """How many episodes have no score. A run with errors also counts those that have not run."""
    score: float | None
    """The low end of the range, or None if nothing was graded."""
    score_range: Interval | None
    """The score with every unscored episode counted as 0, and as 1. None if there is no episode."""
    interval: Interval | None
    """The 95% confidence interval, around the whole range."""
    calls: float | None
    """The mean over graded episodes."""
    seconds: float | None
    """The mean over graded episodes."""
    input_tokens: int | None
    """The total over all episodes, or None if no episode counted tokens."""
    output_tokens: int | None
    retries: int
    answers: dict[str, int]
    """How many typed answers were right, wrong, missing and malformed. Empty if no task asked for one."""
    service_refusals: int
    """How many episodes ended because a model's service kept refusing their conversation."""

    @property
    def graded(self) -> int:
        return self.passed + self.failed

    @property
    def episodes(self) -> int:
        return self.graded + self.unscored


@dataclass(frozen=True)
class NamedScore:
    """The rate of one named score, computed as the main score is, over the tasks that have it."""

    score: float
    score_range: Interval
    interval: Interval
    tasks: int
    episodes: int
    unscored: int


@dataclass(frozen=True)
class RefusalGroup:
    """The episodes that a model's service refused with the same words."""

    words: str
    episodes: int


@dataclass(frozen=True)
class Statistics:
    """The figures of a run, and of each of its tasks."""

    overall: Tally
    tasks: dict[str, Tally]
    families: dict[str, Tally]
    """Each family's figures. Its interval is for that family alone, so its unit is the task."""
    loose_tasks: list[str]
    """The tasks that belong to no family."""
    pass_at_k: list[float]
    """The chance that any of k attempts passes, from k = 1."""
    pass_hat_k: list[float]
    """The chance that all k attempts pass."""
    mixed: list[str]
    """The tasks whose attempts were graded against different versions, as when `regrade` left some out."""
    scores: dict[str, NamedScore]
    refusals: list[RefusalGroup]
    """The most frequent comes first."""


def statistics(
    rows: Sequence[Summary], unrun: Mapping[str, int] | None = None, families: Mapping[str, str] | None = None
) -> Statistics:
    """Return the statistics of a run's episodes. `unrun` says how many episodes each task still lacks."""
    groups = attempts_by_task(rows, unrun, families)
    tasks = {name: _task_tally(attempts) for name, attempts in groups.items()}

    fewest_attempts = min((tally.episodes for tally in tasks.values()), default=0)
    pass_at_k = []
    pass_hat_k = []
    for k in range(1, min(fewest_attempts, MAX_K) + 1):
        pass_at_k.append(fmean(_chance_that_any_passes(tally, k) for tally in tasks.values()))
        pass_hat_k.append(fmean(_chance_that_all_pass(tally, k) for tally in tasks.values()))

    return Statistics(
        overall=_overall_tally(groups.values()),
        tasks=tasks,
        families=_family_tallies(groups.values()),
        loose_tasks=[name for name, attempts in groups.items() if attempts.family is None],
        pass_at_k=pass_at_k,
        pass_hat_k=pass_hat_k,
        mixed=[name for name, attempts in groups.items() if len(attempts.graded_checksums) > 1],
        scores=_named_scores(groups.values()),
        refusals=_refusal_groups(rows),
    )


def _chance_that_any_passes(task: Tally, k: int) -> float:
    """Return the chance that at least one passed, of k attempts picked at random from a task's."""
    not_passed = task.episodes - task.passed
    return 1 - comb(not_passed, k) / comb(task.episodes, k)


def _chance_that_all_pass(task: Tally, k: int) -> float:
    """Return the chance that all passed, of k attempts picked at random from a task's."""
    return comb(task.passed, k) / comb(task.episodes, k)


class _TaskScores(NamedTuple):
    """What one task's attempts got for one named score."""

    cluster: str
    values: list[float]
    unscored: int


def _named_scores(tasks: Iterable[TaskAttempts]) -> dict[str, NamedScore]:
    """Return the rate of each named score, in the order of the names.

    An error doesn't say which named scores its task has, so a task with no verdict counts towards them all.
    """
    tasks_by_name: dict[str, list[_TaskScores]] = {}
    ungraded_tasks = []
    for attempts in tasks:
        if not attempts.graded:
            ungraded_tasks.append(_TaskScores(attempts.cluster, [], attempts.unscored))
        for name, values in _values_by_name(attempts.graded).items():
            tasks_by_name.setdefault(name, []).append(
                _TaskScores(attempts.cluster, values, attempts.unscored)
            )

    return {name: _named_score(tasks_by_name[name] + ungraded_tasks) for name in sorted(tasks_by_name)}


def _values_by_name(rows: Iterable[Summary]) -> dict[str, list[float]]:
    """Return the values that some episodes got for each named score."""
    values: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.named_scores.items():
            values.setdefault(name, []).append(value)
    return values


def _named_score(tasks: Sequence[_TaskScores]) -> NamedScore:
    task_ranges = [mean_range(task.values, task.unscored) for task in tasks]
    graded = sum(len(task.values) for task in tasks)
    score_range = mean_of_ranges(task_ranges)
    clusters = by_cluster(zip([task.cluster for task in tasks], task_ranges, strict=True))
    return NamedScore(
        score=score_range[0],
        score_range=score_range,
        interval=_interval(score_range, _effective_size(clusters.values(), graded)),
        tasks=len(tasks),
        episodes=graded,
        unscored=sum(task.unscored for task in tasks),
    )


def _refusal_groups(rows: Iterable[Summary]) -> list[RefusalGroup]:
    """Group the refusals of a model's service by the start of their words, on one line."""
    counts: Counter[str] = Counter()
    for row in rows:
        if row.service_refusal:
            words = " ".join(row.service_refusal.split())
            if len(words) > MAX_REFUSAL_CHARACTERS:
                words = f"{words[: MAX_REFUSAL_CHARACTERS - 1]}…"
            counts[words] += 1
    return [RefusalGroup(words, episodes) for words, episodes in counts.most_common()]


def _effective_size(clusters: Collection[Sequence[Interval]], episodes: int) -> float:
    """Return Korn and Graubard's effective sample size: how many independent episodes these are worth.

    A cluster holds the ranges of one family's tasks, or of one task. The size lies between `fewest_samples`
    and the number of episodes. If the variance between the clusters can't be estimated, as with errors, it
    is the former, which gives the widest interval.
    """
    fewest = fewest_samples(clusters)
    task_ranges = list(chain.from_iterable(clusters))
    has_errors = any(low != high for low, high in task_ranges)
    if len(clusters) < 2 or has_errors:
        return fewest

    mean = fmean(low for low, _ in task_ranges)
    deviations = [fsum(low - mean for low, _ in cluster) for cluster in clusters]
    variance_of_mean = variance(deviations) * len(clusters) / len(task_ranges) ** 2
    if mean in (0, 1) or variance_of_mean < _ROUNDING_ERROR:
        return fewest

    degrees_of_freedom = max(round(fewest) - 1, 1)
    penalty_for_few_clusters = (t_quantile(degrees_of_freedom) / Z) ** 2
    size = mean * (1 - mean) / (variance_of_mean * penalty_for_few_clusters)
    return min(max(size, fewest), episodes)


def _interval(score_range: Interval, sample_size: float) -> Interval:
    """Return a 95% interval that holds Wilson's interval for every score in a range."""
    low, high = score_range
    lower_bound, _ = wilson(low, sample_size)
    _, upper_bound = wilson(high, sample_size)
    return lower_bound, upper_bound


def _task_tally(attempts: TaskAttempts) -> Tally:
    return _tally(attempts.rows, attempts.unscored, attempts.score_range, attempts.total)


def _family_tallies(tasks: Iterable[TaskAttempts]) -> dict[str, Tally]:
    members: dict[str, list[TaskAttempts]] = {}
    for attempts in tasks:
        if attempts.family is not None:
            members.setdefault(attempts.family, []).append(replace(attempts, family=None))
    return {family: _overall_tally(members[family]) for family in members}


def _overall_tally(tasks: Collection[TaskAttempts]) -> Tally:
    rows = list(chain.from_iterable(attempts.rows for attempts in tasks))
    clusters = by_cluster((attempts.cluster, attempts.score_range) for attempts in tasks)
    ranges = [attempts.score_range for attempts in tasks]
    unscored = sum(attempts.unscored for attempts in tasks)
    score_range = None
    if ranges:
        score_range = mean_of_ranges(ranges)
    return _tally(rows, unscored, score_range, _effective_size(clusters.values(), len(rows)))


def _tally(rows: Sequence[Summary], unscored: int, score_range: Interval | None, sample_size: float) -> Tally:
    statuses = Counter(row.status for row in rows)
    graded = [row for row in rows if row.score is not None]

    input_tokens = None
    output_tokens = None
    if any(row.input_tokens is not None for row in rows):
        input_tokens = sum(row.input_tokens or 0 for row in rows)
        output_tokens = sum(row.output_tokens or 0 for row in rows)

    score = None
    interval = None
    if graded and score_range is not None:
        score = score_range[0]
        interval = _interval(score_range, sample_size)

    return Tally(
        passed=statuses["passed"],
        failed=statuses["failed"],
        errors=statuses["error"],
        unscored=unscored,
        score=score,
        score_range=score_range,
        interval=interval,
        calls=_mean([row.calls for row in graded]),
        seconds=_mean([row.seconds for row in graded]),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        retries=sum(row.retries for row in rows),
        answers=_answer_counts(rows),
        service_refusals=sum(1 for row in rows if row.service_refusal),
    )


def _answer_counts(rows: Iterable[Summary]) -> dict[str, int]:
    counts = Counter(row.answer for row in rows if row.answer is not None)
    if not counts:
        return {}
    return {status: counts[status] for status in get_args(AnswerStatus)}


def _mean(values: Sequence[float]) -> float | None:
    if not values:
        return None
    return fmean(values)
