"""What a run set out to do, and what `--resume` still has to."""

import platform
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self

import apsw
from pydantic import BaseModel, Field, PrivateAttr

from mcpyard import __version__
from mcpyard.errors import InputError, Problem
from mcpyard.files import new_folder, undone_if_refused, write_json
from mcpyard.reports.inputs import Input, RunInputs, salted_hashes
from mcpyard.reports.run_folder import EPISODES, PLAN, RunFolder, read_record
from mcpyard.reports.run_index import Summary
from mcpyard.suites import SuiteRecord
from mcpyard.task import Task
from mcpyard.task_set import TaskSet


class Plan(BaseModel):
    """The content of `run.json`."""

    format: Literal[1, 2] = 2
    """Format 1 has no salt, inputs, images or packages."""
    started: datetime
    versions: dict[str, str]
    agent: str
    agent_settings: dict[str, Any]
    attempts: int
    tasks: dict[str, str]
    """Each task's checksum, by its name. An instance, which is not made yet, has its family's digest."""
    families: dict[str, str] = {}
    """The family of each task that has one."""
    suites: list[SuiteRecord] = []
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    agent_inputs: dict[str, str] = {}
    """A salted hash of each mount and secret variable."""
    server_inputs: dict[str, str] = {}
    """A salted hash of what each task's foreign servers mount, by the task's name."""
    images: dict[str, str] = {}
    """The id of each named image."""
    packages: dict[str, str] = {}
    """A hash of each Python package that a command could import from mcpyard's own environment."""
    task_services: dict[str, dict[str, str]] = {}
    """The base URLs at which a task's judges and model user are asked, by the task's family or name."""
    _task_set: TaskSet = PrivateAttr()
    """Only a new plan has this."""

    @classmethod
    def of(cls, tasks: Sequence[Task], agent: str, settings: dict[str, Any], attempts: int) -> Self:
        """Return the plan of a run that starts now."""
        versions = {
            "mcpyard": __version__,
            "python": platform.python_version(),
            "mcp": version("mcp"),
            "sqlite": apsw.sqlite_lib_version(),
        }
        task_set = TaskSet.of(tasks)
        hashes = {}
        for entry in task_set.entries:
            hashes[entry.name] = entry.checksum if isinstance(entry, Task) else entry.maker.digest

        plan = cls(
            started=datetime.now(UTC),
            versions=versions,
            agent=agent,
            agent_settings=settings,
            attempts=attempts,
            tasks=hashes,
            families={entry.name: entry.family for entry in task_set.entries if entry.family},
            suites=task_set.suites,
        )
        plan._task_set = task_set
        return plan

    def with_inputs(self, inputs: RunInputs, salt: str) -> Self:
        """Return the plan with the hashes of a run's inputs."""
        hashes = {
            "salt": salt,
            "agent_inputs": salted_hashes(inputs.agent, salt),
            "server_inputs": salted_hashes(inputs.servers, salt),
            "images": inputs.images,
            "packages": inputs.packages,
            "task_services": inputs.services,
        }
        return self.model_copy(update=hashes)

    @classmethod
    def saved_in(cls, folder: Path) -> Self | None:
        """Return a folder's plan, or None if it has none, as a demo's doesn't."""
        if not (folder / PLAN).exists():
            return None
        return read_record(folder / PLAN, cls)

    def lacks(self, done: Sequence[Summary]) -> Iterator[tuple[str, int]]:
        """Yield the task and attempt of each episode that has not run.

        They come attempt by attempt, so that a job that is stopped early has covered its tasks evenly.
        """
        saved = {(row.task, row.attempt) for row in done}
        for attempt in range(1, self.attempts + 1):
            for task in self.tasks:
                if (task, attempt) not in saved:
                    yield task, attempt

    def count_lacking(self, done: Sequence[Summary]) -> Counter[str]:
        """Return how many episodes of each task have not run, however many attempts are planned."""
        planned = Counter(dict.fromkeys(self.tasks, self.attempts))
        return planned - Counter(row.task for row in done if 1 <= row.attempt <= self.attempts)

    def differences(self, new: Self, inputs: RunInputs, done: Sequence[Summary]) -> Iterator[str]:
        """Yield each reason why the new plan can't continue this one."""
        yield from self._agent_differences(new, inputs)
        yield from self._task_differences(new, inputs, done)
        yield from self._service_differences(new, done)
        for name in self.images.keys() & new.images.keys():
            if self.images[name] != new.images[name]:
                yield f"the image {name} has changed."

    def _agent_differences(self, new: Self, inputs: RunInputs) -> Iterator[str]:
        if new.agent != self.agent:
            yield f"the agent was {self.agent!r:.200}."
            return
        if self.format == 1 and new.agent_inputs:
            yield "an earlier mcpyard saved it, without the agent's mounts and variables to compare."
            return
        for key in self.agent_settings | new.agent_settings:
            if self.agent_settings.get(key) != new.agent_settings.get(key):
                yield f"the agent has changed: {key}."
        for name in sorted(self.packages.keys() & new.packages.keys()):
            if self.packages[name] != new.packages[name]:
                yield f"the agent has changed: the package {name}, which it can import."
        for key in self.agent_inputs:
            if key in new.agent_inputs and self.agent_inputs[key] != new.agent_inputs[key]:
                yield f"the agent has changed: {key}{self._changed_files(inputs.agent[key])}."

    def _task_differences(self, new: Self, inputs: RunInputs, done: Sequence[Summary]) -> Iterator[str]:
        for name in sorted({row.task for row in done} - self.tasks.keys()):
            yield f"it holds episodes of {name}, which was not part of it."

        # After `regrade`, an episode's checksum is no longer the plan's, and it is the episode's that counts.
        graded_checksums: dict[str, set[str]] = {}
        for row in done:
            if row.status != "error":
                graded_checksums.setdefault(row.task, set()).add(row.task_checksum)

        for name in self.tasks | new.tasks:
            if name not in new.tasks:
                yield f"the task {name} is missing."
            elif name not in self.tasks:
                yield f"the task {name} was not part of it."
            elif self._has_changed(name, new, graded_checksums.get(name)):
                yield f"the task {name} has changed."
            elif self.format > 1 and self.server_inputs.get(name) != new.server_inputs.get(name):
                files = self._changed_files(inputs.servers.get(name))
                yield f"the task {name} has changed: what its server mounts{files}."

    def _service_differences(self, new: Self, done: Sequence[Summary]) -> Iterator[str]:
        """Compare only the services of tasks that have a score, so that a wrong URL can be put right."""
        scored = {self.families.get(row.task, row.task) for row in done if row.status != "error"}
        changed = {}
        for name in scored & self.task_services.keys():
            for variable, url in self.task_services[name].items():
                if new.task_services.get(name, {}).get(variable, url) != url:
                    changed[variable] = url
        for variable, url in sorted(changed.items()):
            yield f"{variable} was {url!r:.200}, where a judge or a model user is asked."

    def _has_changed(self, name: str, new: Self, graded_checksums: set[str] | None) -> bool:
        """Return whether a task is not the one that was graded or, if none was, the one that was planned."""
        if graded_checksums is None:
            return self.tasks[name] != new.tasks[name]
        return graded_checksums != {new._task_set.named(name).checksum}

    def _changed_files(self, given: Input | None) -> str:
        """Return, in brackets, the first few of an input's files that were written since the run began."""
        files = given.changed_since(self.started.timestamp()) if given else []
        if not files:
            return ""
        return f" ({', '.join(map(str, files[:3]))})"


@contextmanager
def open_run(
    plan: Plan, inputs: RunInputs, path: Path | None, *, resume: bool, retry: bool = False
) -> Iterator[tuple[RunFolder, Plan]]:
    """Lock the folder of a new or a resumed run, and give it with the plan that holds in it."""
    if resume and path and path.is_dir():
        with RunFolder(path).locked() as folder:
            plan = _continued(folder, plan, inputs, retry=retry)
            write_json(path / PLAN, plan, durable=True)
            yield folder, plan
        return

    if path and (path / PLAN).exists():
        raise InputError(Problem("already exists.", "Pass --resume, or name a new output folder.", str(path)))

    plan = plan.with_inputs(inputs, plan.salt)
    path = new_folder(path, "run")
    with RunFolder(path).locked() as folder, undone_if_refused(path):
        write_json(path / PLAN, plan, durable=True)
        yield folder, plan


def _continued(folder: RunFolder, new: Plan, inputs: RunInputs, *, retry: bool) -> Plan:
    """Return the plan with which a folder's run goes on, or raise `InputError` if it can't."""
    place = str(folder.path)
    old = Plan.saved_in(folder.path)
    new = new.with_inputs(inputs, (old or new).salt)
    if old is None:
        if any(folder.path.glob("[!.]*")):
            raise InputError(Problem(f"has no {PLAN} to resume.", "Name the folder of a run.", place))
        return new  # The run was stopped before it had written anything.
    if not (folder.path / EPISODES).exists():
        return new  # Nothing ran, perhaps because a task was refused.

    done = folder.summaries()
    if retry:
        old = _with_edits(old, new, done)

    differences = list(old.differences(new, inputs, done))
    if differences:
        fix = "Put that back, or start a new run."
        if old.format == 1 and new.agent_inputs:
            fix = "Start a new run."
        raise InputError(*(Problem(f"can't be resumed: {each}", fix, place) for each in differences[:20]))

    # The rest of the new plan is the same, or is what format 1 lacks. The checksums may predate a `regrade`.
    kept = {"started": old.started, "versions": old.versions, "tasks": old.tasks}
    merged = {
        "attempts": max(old.attempts, new.attempts),
        "images": old.images | new.images,
        "packages": old.packages | new.packages,
    }
    return new.model_copy(update=kept | merged)


def _with_edits(old: Plan, new: Plan, done: Sequence[Summary]) -> Plan:
    """Accept the edits that mix no scores: to a task that gave only errors, and to the agent if all did."""
    attempted = {row.task for row in done}
    scored = {row.task for row in done if row.status != "error"}

    tasks = dict(old.tasks)
    server_inputs = dict(old.server_inputs)
    for name in (attempted - scored) & old.tasks.keys() & new.tasks.keys():
        tasks[name] = new.tasks[name]
        server_inputs.pop(name, None)
        if name in new.server_inputs:
            server_inputs[name] = new.server_inputs[name]

    if not scored:
        return new.model_copy(update={"agent": old.agent, "attempts": old.attempts, "tasks": tasks})
    return old.model_copy(update={"tasks": tasks, "server_inputs": server_inputs})
