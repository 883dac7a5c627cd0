"""What the page shows, cut to sizes that a browser can draw. Values become text here, so no digit is lost."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mcpyard.reports.attempts import by_task
from mcpyard.reports.run_index import Summary
from mcpyard.reports.run_report import RunReport
from mcpyard.reports.statistics import Tally

MAX_TEXT = 20_000
MAX_CHANGES = 100
MAX_REFUSAL_GROUPS = 5

_SHOWN_AS_SAVED = {
    "task",
    "attempt",
    "status",
    "score",
    "reasons",
    "prompt",
    "ending",
    "ending_detail",
    "listed_tools",
    "seconds",
    "checks",
    "score_checks",
    "answer",
    "diff",
    "retried",
}

Json = dict[str, Any]


def overview(run: RunReport) -> Json:
    """Return a run's figures, and its grid of tasks by attempts."""
    numbers = run.statistics
    groups = by_task(run.rows)
    return {
        "name": run.path.resolve().name,
        "agent": run.agent[:500],
        "started": run.started,
        "missing": run.missing,
        "overall": asdict(numbers.overall),
        "scores": [{"name": name} | asdict(rate) for name, rate in numbers.scores.items()],
        "refusals": [asdict(group) for group in numbers.refusals[:MAX_REFUSAL_GROUPS]],
        "cost": asdict(run.cost) if run.cost else None,
        "passAtK": numbers.pass_at_k,
        "passHatK": numbers.pass_hat_k,
        "tasks": [_grid_row(name, numbers.tasks[name], attempts) for name, attempts in groups.items()],
    }


def _grid_row(name: str, tally: Tally, attempts: Sequence[Summary]) -> Json:
    first_reason = next((row.reason for row in attempts if row.reason), "")
    return {
        "name": name,
        "score": tally.score,
        "range": tally.score_range,
        "episodes": [[row.attempt, row.status, row.score] for row in attempts],
        "reason": first_reason[:200],
    }
