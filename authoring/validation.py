"""All of a task's static mistakes at once, even those behind an entry that can't be read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from mcpyard.documents import Document
from mcpyard.env_server.template import template_state
from mcpyard.errors import InputError, Mistake, Problem
from mcpyard.sources import source_mistakes
from mcpyard.task import Task
from mcpyard.task_files import find_tasks, load_tasks
from mcpyard.task_keys import TaskKeys


@dataclass(frozen=True)
class _Pruned(Document):
    """A task without its unreadable parts, whose mistakes still point into the whole file."""

    kept: dict[str | int, list[int]] = field(default_factory=dict)

    def error(self, mistakes: Iterable[Mistake]) -> InputError:
        return super().error(
            Mistake((where[0], self.kept[where[0]][int(where[1])], *where[2:]), what, fix)
            if where[1:] and where[0] in self.kept
            else Mistake(where, what, fix)
            for where, what, fix in mistakes
        )


def load_for_checking(names: list[str]) -> list[Task]:
    """Raise `InputError` with the mistakes of form together with those that only the environment knows."""
    problems: list[Problem] = []
    try:
        tasks = candidates = load_tasks(names)
    except InputError as error:
        problems += error.problems
        candidates = [task for path in find_tasks(names) if (task := _salvage(path))]
    for task in candidates:
        try:
            if mistakes := list(source_mistakes(task.environment, task.folder)):
                problems += task.error(mistakes).problems
                _ = task.seed_data
            elif task.own_environment:
                template_state(task)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(
            *sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line or 0))
        )
    return tasks


def _salvage(path: Path) -> Task | None:
    try:
        whole = Document.read(path)
        data = {"prompt": "none", **whole.data, "python": [], "seed_hash": None}
        try:
            TaskKeys.model_validate(data)
            wrong = set()
        except ValidationError as error:
            wrong = {found["loc"][:2] for found in error.errors()}
        kept: dict[str | int, list[int]] = {}
        for key, value in list(data.items()):
            if isinstance(value, list) and (key,) not in wrong and key != "environment":
                kept[key] = [index for index in range(len(value)) if (key, index) not in wrong]
                data[key] = [value[index] for index in kept[key]]
            elif any(where[0] == key for where in wrong):
                del data[key]
        return Task.of(_Pruned(path, whole.text, data, kept))
    except (InputError, TypeError):
        return None
