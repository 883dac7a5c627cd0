"""A task's attempts, and the range that their mean score lies in.

An error could hide any score. Leaving errors out would let them raise a mean, so each counts as 0 for the
low end of a range and as 1 for the high end.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from mcpyard.reports.intervals import Interval
from mcpyard.reports.run_index import Summary


@dataclass(frozen=True)
class TaskAttempts:
    """The episodes of one task in one run."""

    name: str
    rows: Sequence[Summary]
    unrun: int = 0
    """How many episodes have not run, and count as errors do."""
    family: str | None = None

    @property
    def cluster(self) -> str:
        """What counts as one independent sample: the task's family, or else the task."""
        return self.family or self.name

    @property
    def graded(self) -> list[Summary]:
        return [row for row in self.rows if row.score is not None]

    @property
    def total(self) -> int:
        return len(self.rows) + self.unrun

    @property
    def unscored(self) -> int:
        return self.total - len(self.graded)

    @property
    def score_range(self) -> Interval:
        scores = [row.score for row in self.rows if row.score is not None]
        return mean_range(scores, self.unscored)

    @property
    def graded_checksums(self) -> set[str]:
        """The versions of the task that the attempts were graded against."""
        return {row.task_checksum for row in self.graded}


def attempts_by_task(
    rows: Sequence[Summary], unrun: Mapping[str, int] | None = None, families: Mapping[str, str] | None = None
) -> dict[str, TaskAttempts]:
    """Group a run's episodes by task. `unrun` says how many episodes each task still lacks.

    Those count only in a run with an error. Errors can stop a job, which must not raise its score either.
    `families` gives the family of such a task, which has no episode to say it.
    """
    has_errors = any(row.score is None for row in rows)
    if unrun is None or not has_errors:
        unrun = {}

    groups = by_task(rows)
    family_of = dict(families or {}) | {row.task: row.family for row in rows if row.family}
    return {
        name: TaskAttempts(name, groups.get(name, []), unrun.get(name, 0), family_of.get(name))
        for name in [*groups, *unrun]
    }


def by_task(rows: Iterable[Summary]) -> dict[str, list[Summary]]:
    """Group episodes by the name of their task."""
    groups: dict[str, list[Summary]] = {}
    for row in rows:
        groups.setdefault(row.task, []).append(row)
    return groups


def by_cluster(task_ranges: Iterable[tuple[str, Interval]]) -> dict[str, list[Interval]]:
    """Group tasks' ranges, each of which comes after the name of its cluster."""
    clusters: dict[str, list[Interval]] = {}
    for cluster, task_range in task_ranges:
        clusters.setdefault(cluster, []).append(task_range)
    return clusters


def fewest_samples(clusters: Collection[Sequence[Interval]]) -> float:
    """Return Kish's effective size: what the tasks are worth if those of a cluster always score the same.

    For clusters of one size, it is their number.
    """
    sizes = [len(cluster) for cluster in clusters]
    if not sizes:
        return 0
    return sum(sizes) ** 2 / sum(size * size for size in sizes)


def mean_range(scores: Sequence[float], unscored: int) -> Interval:
    """Return the mean of some scores with `unscored` more of 0, and with as many of 1."""
    return fmean([*scores, *[0] * unscored]), fmean([*scores, *[1] * unscored])


def mean_of_ranges(ranges: Sequence[Interval]) -> Interval:
    """Return the mean of the low ends, and the mean of the high ends."""
    return fmean(low for low, _ in ranges), fmean(high for _, high in ranges)
