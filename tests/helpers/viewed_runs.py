"""Made-up runs for the viewer's tests, and the two ways to show one."""

import shutil
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from browser import serving_in_thread

from mcpyard import Result
from mcpyard.files import write_json
from mcpyard.reports.interop_results import ClientReport, InteropReport, ScenarioResult
from mcpyard.reports.plan import Plan
from mcpyard.reports.viewer.server import serving_viewer

from support import cli

_OUTCOMES = {"p": ("passed", 1), "f": ("failed", 0), "h": ("failed", 0.5), "e": ("error", None)}


def save(task, attempt=1, outcome="p", run="out", **fields):
    """Save a result that replies with its own name. It passed, failed, earned half, or is an error."""
    status, score = _OUTCOMES[outcome]
    fields.setdefault("reply", f"{task}-{attempt}")
    result = Result(task=task, attempt=attempt, status=status, score=score, **fields)
    write_json(Path(run, "episodes", task, str(attempt), "result.json"), result)


def save_grid(run="out", **tasks):
    """Save each task's attempts, with a letter for the outcome of each."""
    for task, outcomes in tasks.items():
        for attempt, outcome in enumerate(outcomes, 1):
            save(task, attempt, outcome, run)


def save_plan(tasks, attempts):
    plan = Plan(
        started=datetime.now(UTC),
        versions={},
        agent="nop",
        agent_settings={},
        attempts=attempts,
        tasks=dict.fromkeys(tasks, ""),
    )
    write_json(Path("out/run.json"), plan)


def save_interop(verdicts_by_client, **fields):
    common = {"group": "paging", "summary": "", "level": "must"} | fields
    clients = []
    for name, verdicts in verdicts_by_client.items():
        outcomes = [
            ScenarioResult(scenario=f"s{n}", verdict=verdict, **common) for n, verdict in enumerate(verdicts)
        ]
        revisions = ["2026-07-28", "2025-11-25"]
        clients.append(ClientReport(name=name, command=[], revisions=revisions, scenarios=outcomes))
    write_json(Path("out/interop.json"), InteropReport(clients=clients))


def served(*folders, port=0):
    return serving_in_thread(serving_viewer([Path(folder) for folder in folders], port))


@contextmanager
def exported(*folders):
    assert cli("view", *folders, "--output", "page.html").returncode == 0
    for folder in folders:
        shutil.move(folder, f"moved-{folder}")
    yield Path("page.html").absolute().as_uri()
