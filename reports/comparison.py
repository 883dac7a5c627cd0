"""Compare two runs, task by task. Where errors leave a figure open, it is the worst for the second run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt

from mcpyard.reports.attempts import (
    TaskAttempts,
    attempts_by_task,
    by_cluster,
    fewest_samples,
    mean_of_ranges,
)
from mcpyard.reports.intervals import Interval, Z, sign_test
from mcpyard.reports.run_index import Summary

_ANY_DIFFERENCE = (-1.0, 1.0)


@dataclass(frozen=True)
class Comparison:
    """How a second run did against a first."""

    differences: dict[str, float]
    """The second run's score less the first's, for each task that can be compared: its range's low end."""
    difference_ranges: dict[str, Interval]
    """Each difference with every error counted against the second run, and in its favour."""
    cluster_ranges: dict[str, Interval]
    """The same for each family as a whole, and for each task that has no family."""
    left_out: dict[str, str]
    """Why each other task can't be compared."""
    mean: float | None
    mean_range: Interval | None
    interval: Interval | None
    better: int
    worse: int
    """Like `better`, a count of the signs of the low ends of `cluster_ranges`."""
    p_value: float
    """The sign test's, and the largest that the errors allow."""


def compare(
    first: Sequence[Summary],
    second: Sequence[Summary],
    first_unrun: Mapping[str, int] | None = None,
    second_unrun: Mapping[str, int] | None = None,
    families: Mapping[str, str] | None = None,
) -> Comparison:
    """Compare the episodes of two runs. Tasks are paired by name, and a family counts as one sample."""
    before = attempts_by_task(first, first_unrun, families)
    after = attempts_by_task(second, second_unrun, families)

    by_name = {}
    left_out = {}
    for name in sorted(before | after):
        if name not in before or name not in after:
            left_out[name] = "not graded in both runs"
        elif len(before[name].graded_checksums | after[name].graded_checksums) > 1:
            left_out[name] = "the task has changed"
        else:
            by_name[name] = _difference_range(before[name], after[name])

    ranges = list(by_name.values())
    mean_range = mean_of_ranges(ranges) if ranges else None
    clusters = by_cluster((after[name].cluster, difference) for name, difference in by_name.items())
    cluster_ranges = {name: _rounded(mean_of_ranges(cluster)) for name, cluster in clusters.items()}
    samples = list(cluster_ranges.values())

    interval = None
    if ranges:
        # Each task stands in with its cluster's mean, so that only the spread between clusters counts.
        means = [cluster_ranges[after[name].cluster] for name in by_name]
        interval = _paired_interval(means, fewest_samples(clusters.values()))
    return Comparison(
        differences={name: low for name, (low, _) in by_name.items()},
        difference_ranges=by_name,
        cluster_ranges=cluster_ranges,
        left_out=left_out,
        mean=mean_range[0] if mean_range else None,
        mean_range=mean_range,
        interval=interval,
        better=sum(low > 0 for low, _ in samples),
        worse=sum(low < 0 for low, _ in samples),
        p_value=_largest_p_value(samples),
    )


def _difference_range(before: TaskAttempts, after: TaskAttempts) -> Interval:
    """Return the least and the most that a task's score can have risen by."""
    if _checksums(before) != _checksums(after):
        return _ANY_DIFFERENCE  # One run has no verdict to show whether the task has changed.

    low_before, high_before = before.score_range
    low_after, high_after = after.score_range
    return _rounded((low_after - high_before, high_after - low_before))


def _rounded(ends: Interval) -> Interval:
    """Return a range without rounding errors, which would give a sign to a difference of 0."""
    low, high = ends
    return round(low, 12), round(high, 12)


def _checksums(attempts: TaskAttempts) -> set[str]:
    """Return the task's versions in a run. An error's comes second, because `regrade` may not renew it."""
    return attempts.graded_checksums or {row.task_checksum for row in attempts.rows}


def _largest_p_value(ranges: Sequence[Interval]) -> float:
    """Return the sign test's p-value for the most even split that the ranges allow."""
    surely_better = sum(low > 0 for low, _ in ranges)
    maybe_worse = sum(low < 0 for low, _ in ranges)
    if surely_better > maybe_worse:
        return sign_test(surely_better, maybe_worse)

    maybe_better = sum(high > 0 for _, high in ranges)
    surely_worse = sum(high < 0 for _, high in ranges)
    if surely_worse > maybe_better:
        return sign_test(maybe_better, surely_worse)
    return 1.0


def _paired_interval(ranges: Sequence[Interval], sample_size: float) -> Interval:
    """Return Agresti and Min's interval, widened to hold that of any differences within the ranges.

    Its two added pairs keep it wide when tasks are few or all agree. The tasks count as `sample_size` pairs.
    """
    n = sample_size + 2
    weight = sample_size / len(ranges)
    lowest_mean = weight * sum(low for low, _ in ranges) / n
    highest_mean = weight * sum(high for _, high in ranges) / n

    largest_mean_square = (weight * sum(max(low * low, high * high) for low, high in ranges) + 1) / n
    mean_nearest_zero = min(max(0, lowest_mean), highest_mean)
    margin = Z * sqrt((largest_mean_square - mean_nearest_zero**2) / n)
    return max(lowest_mean - margin, -1), min(highest_mean + margin, 1)
