"""What the page shows of one or two runs, apart from their episodes' details."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import count, islice

from mcpyard.reports.comparison import compare
from mcpyard.reports.run_report import RunReport
from mcpyard.reports.viewer.causes import Cause, causes_of
from mcpyard.reports.viewer.values import Json

MAX_PENDING_ATTEMPTS = 10_000
"""For each task. A run that is meant to be stopped by hand may plan billions."""


def runs_data(runs: Sequence[RunReport]) -> Json:
    """Return each run's figures and grid, their causes of failure, and how two compare."""
    causes = [causes_of(run.rows) for run in runs]
    names = [run.path.resolve().name for run in runs]
    if len(set(names)) < len(names):
        names = [str(run.path) for run in runs]

    return {
        "runs": list(map(_overview, names, runs, causes)),
        "causes": _cause_lines(runs, causes),
        "comparison": _comparison(*runs) if len(runs) == 2 else None,
    }


def _overview(name: str, run: RunReport, causes: list[Cause]) -> Json:
    numbers = run.statistics
    return {
        "name": name,
        "agent": run.agent[:500],
        "started": run.started,
        "saved": len(run.rows),
        "missing": run.missing,
        "mixed": numbers.mixed,
        "overall": asdict(numbers.overall),
        "scores": [{"name": score} | asdict(rate) for score, rate in numbers.scores.items()],
        "cost": asdict(run.cost) | {"tasks": None} if run.cost else None,
        "passAtK": numbers.pass_at_k,
        "passHatK": numbers.pass_hat_k,
        "familyRanges": [[family, tally.score_range] for family, tally in numbers.families.items()],
        "tasks": list(_tasks(run, causes)),
    }


def _tasks(run: RunReport, causes: list[Cause]) -> Iterator[Json]:
    """Yield each task that was planned or saved, with its episodes."""
    saved = _saved_episodes(run, causes)
    families = run.families | {row.task: row.family for row in run.rows if row.family}
    for name in sorted({*saved, *run.unrun}):
        episodes = saved.get(name, {})
        unsaved_attempts = (attempt for attempt in count(1) if attempt not in episodes)
        for attempt in list(islice(unsaved_attempts, min(run.unrun[name], MAX_PENDING_ATTEMPTS))):
            episodes[attempt] = {"attempt": attempt, "status": "pending"}

        tally = run.statistics.tasks.get(name)
        yield {
            "name": name,
            "family": families.get(name),
            "range": tally.score_range if tally else None,
            "episodes": [episodes[attempt] for attempt in sorted(episodes)],
        }


def _saved_episodes(run: RunReport, causes: list[Cause]) -> dict[str, dict[int, Json]]:
    """Return the episodes by task and attempt. An export finds the details of each by its `position`."""
    tasks: dict[str, dict[int, Json]] = {}
    for position, row in enumerate(run.rows):
        episode = {"attempt": row.attempt, "status": row.status, "score": row.score, "position": position}
        # The open panel is drawn again when this changes, as after a regrade that keeps the score.
        episode["version"] = zlib.crc32(ascii(row).encode())
        tasks.setdefault(row.task, {})[row.attempt] = episode
    for cause in causes:
        cause_id = cause.id
        for row in cause.rows:
            tasks[row.task][row.attempt]["cause"] = cause_id
    return tasks


def _cause_lines(runs: Sequence[RunReport], causes_by_run: list[list[Cause]]) -> list[Json]:
    """Return each cause with its count in each run. The most frequent comes first."""
    joined: dict[str, Cause] = {}
    counts: dict[str, list[int]] = {}
    for side, causes in enumerate(causes_by_run):
        for cause in causes:
            joined.setdefault(cause.id, Cause(cause.status, cause.pattern)).rows.extend(cause.rows)
            counts.setdefault(cause.id, [0] * len(runs))[side] = len(cause.rows)

    ordered = sorted(joined.values(), key=lambda cause: -len(cause.rows))
    return [
        {"id": cause.id, "status": cause.status, "text": cause.text, "counts": counts[cause.id]}
        for cause in ordered
    ]


def _comparison(first: RunReport, second: RunReport) -> Json:
    found = compare(first.rows, second.rows, first.unrun, second.unrun, first.families | second.families)
    return {
        "sameSuites": first.has_same_suites(second),
        "range": found.mean_range,
        "interval": found.interval,
        "better": found.better,
        "worse": found.worse,
        "same": len(found.cluster_ranges) - found.better - found.worse,
        "p": found.p_value,
        "tasks": list(found.difference_ranges.items()),
        "clusters": list(found.cluster_ranges.items()),
        "leftOut": list(found.left_out.items()),
    }
