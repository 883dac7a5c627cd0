"""Report all of a task's static mistakes at once, even those behind an entry that can't be read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mcpyard.documents import Document
from mcpyard.env_server.template import template_state
from mcpyard.errors import InputError, Mistake, Problem, Where
from mcpyard.sources import source_mistakes
from mcpyard.task import Task
from mcpyard.task_files import find_tasks
from mcpyard.task_keys import TaskKeys
from mcpyard.task_set import TaskSet


@dataclass(frozen=True)
class Selection:
    """Which of the named tasks to check: one split of a suite, and so many of each family."""

    split: str | None = None
    sample: int | None = None

    def load(self, names: Sequence[Task | str]) -> TaskSet:
        tasks = TaskSet(names, split=self.split)
        return tasks if self.sample is None else tasks.sample(self.sample)


EVERY_TASK = Selection()


def load_and_validate(names: Sequence[Task | str], selection: Selection = EVERY_TASK) -> TaskSet:
    """Load tasks, or raise `InputError` with their mistakes of form together with their wrong names."""
    problems: list[Problem] = []
    try:
        tasks = selection.load(names)
        readable = tasks.representatives
    except InputError as error:
        problems += error.problems
        readable = _readable_parts(names)

    for task in readable:
        problems += _environment_problems(task)
    if problems:
        unique = dict.fromkeys(problems)
        raise InputError(*sorted(unique, key=lambda problem: (problem.file, problem.line or 0)))
    return tasks


def _environment_problems(task: Task) -> list[Problem]:
    """Return what is wrong with the task's environment and seed, and each name that they don't know."""
    problems = list(task.error(source_mistakes(task.environment, task.folder)).problems)
    try:
        if problems:
            _ = task.seed_data  # Without an environment, the seed can only be read.
        elif task.own_environment is not None:
            template_state(task)
    except InputError as error:
        problems += error.problems
    except OSError:
        pass  # Loading the task reports a file that can't be read.
    return problems


@dataclass(frozen=True)
class _PrunedDocument(Document):
    """A task's document without its malformed parts. Mistakes still point into the whole file."""

    original_indexes: dict[str | int, list[int]] = field(default_factory=dict)
    """For each list, where its remaining entries stand in the file."""

    def error(self, mistakes: Iterable[Mistake]) -> InputError:
        return super().error(mistake._replace(where=self._in_file(mistake.where)) for mistake in mistakes)

    def _in_file(self, where: Where) -> Where:
        if len(where) < 2 or where[0] not in self.original_indexes:
            return where
        key, index, *rest = where
        return (key, self.original_indexes[key][int(index)], *rest)


class _PartialTask(Task):
    """The well-formed part of a task that didn't load. It serves only to find wrong names."""

    def _check_and_list_files(self) -> None:
        """Skip the checks, which would stop at known mistakes, or blame a `ref` to a pruned entry."""


def _readable_parts(names: Sequence[Task | str]) -> list[Task]:
    """Return as much of each task as is well formed."""
    tasks = [name for name in names if isinstance(name, Task)]
    for path in find_tasks(name for name in names if isinstance(name, str)):
        task = _pruned_task(path)
        if task is not None:
            tasks.append(task)
    return tasks


def _pruned_task(path: Path) -> Task | None:
    """Return a file's task without its malformed keys and list entries, or None if no task is left."""
    try:
        document = Document.read(path)
    except InputError:
        return None
    if not isinstance(document.data, dict):
        return None

    # Python checks and the seed's hash can't be judged on a part of a task.
    data = {"prompt": "none", **document.data, "python": [], "seed_hash": None}
    data.pop("name", None)
    malformed = _malformed_places(data)
    malformed_keys = {where[0] for where in malformed if where}

    pruned = {}
    original_indexes: dict[str | int, list[int]] = {}
    for key, value in data.items():
        is_list_of_entries = isinstance(value, list) and key != "environment" and (key,) not in malformed
        if is_list_of_entries:
            original_indexes[key] = [index for index in range(len(value)) if (key, index) not in malformed]
            pruned[key] = [value[index] for index in original_indexes[key]]
        elif key not in malformed_keys:
            pruned[key] = value

    try:
        return _PartialTask.of(_PrunedDocument(path, document.text, pruned, original_indexes))
    except InputError:
        return None


def _malformed_places(data: dict[str, Any]) -> set[Where]:
    """Return the key, and the entry under it if there is one, of each mistake of form."""
    try:
        TaskKeys.model_validate(data)
    except ValidationError as error:
        return {details["loc"][:2] for details in error.errors()}
    return set()
