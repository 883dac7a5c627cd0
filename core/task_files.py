"""Load tasks and scripts, reporting all of their mistakes together."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mcpyard.documents import Document
from mcpyard.errors import InputError, Problem
from mcpyard.listings import one_load
from mcpyard.script import Script, reference_mistakes
from mcpyard.task import Task
from mcpyard.task_set import TaskArgument, TaskSet
from mcpyard.task_sources import BUNDLED_TASKS, bundled_tasks, resolve

__all__ = ["BUNDLED_TASKS", "bundled_tasks", "find_tasks", "load_script", "load_task", "load_tasks"]


def load_task(name: TaskArgument) -> Task:
    """Load the one task that a TASK argument names. A `Task` is returned as it is."""
    tasks = TaskSet(name)
    if len(tasks) > 1:
        raise InputError(Problem(f"holds {len(tasks)} tasks.", "Name one of them.", str(name)))
    return tasks[0]


def load_tasks(names: Iterable[TaskArgument], *, split: str | None = None) -> list[Task]:
    """Return the tasks that TASK arguments name, in order, with any `Task` among them.

    Raise `InputError` with the mistakes of all of them. Two different tasks may not share a name.
    """
    with one_load():
        return list(TaskSet(names, split=split))


def find_tasks(names: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return the files of one task each that TASK arguments name. A wrong argument names none."""
    paths = []
    for name in names:
        with suppress(InputError):
            for found in resolve(os.fspath(name)):
                if isinstance(found, Document):
                    paths.append(found.path)
                elif isinstance(found, Path):
                    paths.append(found)
    return paths


def load_script(path: Path) -> Script:
    """Load a script file, or raise `InputError` with its mistakes."""
    document = Document.read(path)
    script = document.parse(Script)
    if not document.data:
        raise InputError(Problem("is empty.", "Add `calls` or a `reply`, or use --agent nop.", str(path)))
    if mistakes := list(reference_mistakes(script)):
        raise document.error(mistakes)
    return script
