"""What a run set out to do, and what `--resume` still has to."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self

import apsw
from pydantic import BaseModel

from mcpyard import __version__
from mcpyard.errors import InputError, Problem
from mcpyard.files import new_folder, undone_if_refused, write_json
from mcpyard.reports.run_folder import PLAN, RunFolder, read_record
from mcpyard.reports.run_index import Summary
from mcpyard.task import Task


class Plan(BaseModel):
    format: Literal[1] = 1
    started: datetime
    versions: dict[str, str]
    agent: str
    agent_settings: dict[str, Any]
    attempts: int
    tasks: dict[str, str]
    """Each task's checksum, by its name."""

    @classmethod
    def of(cls, tasks: Sequence[Task], agent: str, settings: dict[str, Any], attempts: int) -> Self:
        versions = {"mcpyard": __version__, "python": platform.python_version()}
        return cls(
            started=datetime.now(UTC),
            versions=versions | {"mcp": version("mcp"), "sqlite": apsw.sqlite_lib_version()},
            agent=agent,
            agent_settings=settings,
            attempts=attempts,
            tasks={task.name: task.checksum for task in tasks},
        )

    @classmethod
    def saved_in(cls, folder: Path) -> Self | None:
        return read_record(folder / PLAN, cls) if (folder / PLAN).exists() else None

    def lacks(self, done: Sequence[Summary]) -> Iterator[tuple[str, int]]:
        """Attempt by attempt, so that a job that is stopped early has covered its tasks evenly."""
        saved = {(row.task, row.attempt) for row in done}
        wanted = ((task, attempt) for attempt in range(1, self.attempts + 1) for task in self.tasks)
        return (episode for episode in wanted if episode not in saved)

    def differences(self, new: Self, done: Sequence[Summary]) -> Iterator[str]:
        if new.agent != self.agent:
            yield f"the agent was {self.agent!r:.200}."
        else:
            for key in self.agent_settings | new.agent_settings:
                if self.agent_settings.get(key) != new.agent_settings.get(key):
                    yield f"the agent has changed: {key}."
        graded_as: dict[str, set[str]] = {}  # It is not the plan's checksum once a run has been regraded.
        for row in done:
            if row.status != "error":
                graded_as.setdefault(row.task, set()).add(row.task_checksum)
        for name in sorted({row.task for row in done} - self.tasks.keys()):
            yield f"it holds episodes of {name}, which was not part of it."
        for name in self.tasks | new.tasks:
            if name not in self.tasks or name not in new.tasks:
                yield f"the task {name} {'is missing' if name in self.tasks else 'was not part of it'}."
            elif graded_as.get(name, {self.tasks[name]}) != {new.tasks[name]}:
                yield f"the task {name} has changed."


@contextmanager
def open_run(
    plan: Plan, path: Path | None, *, resume: bool, retry: bool = False
) -> Iterator[tuple[RunFolder, Plan]]:
    """The locked folder of a new or a resumed run, and the plan that holds in it."""
    if resume and path and path.is_dir():
        with RunFolder(path).locked() as folder:
            yield folder, _write(folder, _continued(folder, plan, retry=retry))
        return
    if path and (path / PLAN).exists():
        raise InputError(Problem("already exists.", "Pass --resume, or name a new output folder.", str(path)))
    with RunFolder(path := new_folder(path, "run")).locked() as folder, undone_if_refused(path):
        yield folder, _write(folder, plan)


def _continued(folder: RunFolder, new: Plan, *, retry: bool) -> Plan:
    place = str(folder.path)
    if (old := Plan.saved_in(folder.path)) is None:
        if any(folder.path.glob("[!.]*")):
            raise InputError(Problem(f"has no {PLAN} to resume.", "Name the folder of a run.", place))
        return new  # It was stopped before it had written anything.
    if not (folder.path / "episodes").exists():
        return new  # Nothing ran, perhaps because a task was refused.
    done = folder.summaries()
    if retry:  # Mending a task that gave only errors mixes no scores.
        mended = {row.task for row in done} - {row.task for row in done if row.status != "error"}
        old.tasks |= {name: new.tasks[name] for name in mended & old.tasks.keys() & new.tasks.keys()}
    if found := list(old.differences(new, done)):
        fix = "Put that back, or start a new run."
        raise InputError(*(Problem(f"can't be resumed: {each}", fix, place) for each in found[:20]))
    return old.model_copy(update={"attempts": max(old.attempts, new.attempts)})


def _write(folder: RunFolder, plan: Plan) -> Plan:
    write_json(folder.path / PLAN, plan, durable=True)
    return plan
