"""Find and load tasks and scripts, reporting all of their mistakes together."""

import os
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from mcpyard.documents import Document
from mcpyard.errors import InputError, Problem, suggest
from mcpyard.listings import one_load
from mcpyard.packages import package_folder
from mcpyard.script import Script, reference_mistakes
from mcpyard.task import Task

BUNDLED_TASKS = package_folder("tasks")
_NOT_TASKS = {"pyproject.toml", "mcpyard.toml", "ruff.toml", "uv.toml"}


def load_task(name: Task | str | os.PathLike[str]) -> Task:
    """Load one task, from a file or by its bundled name. A `Task` is returned as it is."""
    tasks = load_tasks([name])
    if len(tasks) > 1:
        raise InputError(Problem(f"holds {len(tasks)} tasks.", "Name one of them.", str(name)))
    return tasks[0]


def load_tasks(names: Iterable[Task | str | os.PathLike[str]]) -> list[Task]:
    """Return the tasks that files, folders and bundled names stand for, in order, with any `Task` among them.

    Raise `InputError` with the mistakes of all of them. Two different tasks may not share a name.
    """
    if isinstance(names, Task | str | os.PathLike):
        names = [names]
    sources: list[Task | Path] = []
    for name in names:
        sources += [name] if isinstance(name, Task) else _find(os.fspath(name))

    tasks: dict[str, Task] = {}
    problems: list[Problem] = []
    with one_load():
        for source in sources:
            try:
                task = source if isinstance(source, Task) else Task.of(Document.read(source))
            except InputError as error:
                problems += error.problems
                continue
            first = tasks.setdefault(task.name, task)
            if not _is_repeat(task, first):
                what = f"has the same name as {first.location}."
                problems.append(Problem(what, "Rename one of them.", task.location))
    if problems:
        raise InputError(*problems)
    return list(tasks.values())


def _is_repeat(task: Task, first: Task) -> bool:
    """Return whether one task was given twice. Two files are two tasks, even if they say the same."""
    if task is first:
        return True
    file = task.origin.file
    first_file = first.origin.file
    if file and first_file and not file.samefile(first_file):
        return False
    return task == first


def find_tasks(names: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return the task files that files, folders and bundled names stand for, without loading them."""
    paths = []
    for name in names:
        paths += _find(os.fspath(name))
    return paths


def bundled_tasks() -> dict[str, list[Path]]:
    """Return the files that each bundled name stands for."""
    bundled: dict[str, list[Path]] = {}
    for file in sorted(BUNDLED_TASKS.glob("*/*.toml")):
        bundled[file.stem] = [file]
        bundled.setdefault(file.parent.name, []).append(file)
    return bundled


def load_script(path: Path) -> Script:
    """Load a script file, or raise `InputError` with its mistakes."""
    document = Document.read(path)
    script = document.parse(Script)
    if not document.data:
        raise InputError(Problem("is empty.", "Add `calls` or a `reply`, or use --agent nop.", str(path)))
    if mistakes := list(reference_mistakes(script)):
        raise document.error(mistakes)
    return script


def _find(name: str) -> list[Path]:
    """Return the task files for one TASK argument. A path comes before a bundled name."""
    path = Path(name)
    if path.is_file():
        return [path]
    found = _tasks_in(path) if path.is_dir() else []
    if found:
        return found
    bundled = bundled_tasks()
    if name in bundled:
        return bundled[name]

    if path.is_dir():
        raise InputError(Problem("holds no .toml task.", "Name the folder that the tasks are in.", name))
    looks_like_a_path = bool(path.suffix) or len(path.parts) > 1
    fix = "Check the path." if looks_like_a_path else suggest(name, bundled)
    raise InputError(Problem("no such task file, folder or bundled task.", fix, name))


def _tasks_in(folder: Path) -> list[Path]:
    """Return every TOML file in a folder, except those of other tools and those that are a task's seed."""
    visible = (path for path in folder.glob("[!.]*") if path.name not in _NOT_TASKS)
    files = sorted(path for path in visible if path.suffix.lower() == ".toml")

    seeds = set()
    for path in files:
        with suppress(InputError):  # Loading it reports the problem.
            seed = Document.read(path).data.get("seed")
            if isinstance(seed, str):
                seeds.add(folder / seed)
    return [path for path in files if path not in seeds]


def select_tasks(tasks: list[Task], names: list[str], tags: list[str]) -> list[Task]:
    """Return the tasks that match any of the name globs and have any of the tags.

    A glob or a tag that fits no task is taken to be misspelt, and raises `InputError`.
    """
    known_names = [task.name for task in tasks]
    known_tags: set[str] = set()
    for task in tasks:
        known_tags.update(task.tags)

    problems = []
    named: set[str] = set()
    for glob in names:
        matches = [name for name in known_names if fnmatchcase(name, glob)]
        if not matches:
            problems.append(Problem(f"No task is named {glob!r}.", suggest(glob, known_names)))
        named.update(matches)
    for tag in tags:
        if tag not in known_tags:
            problems.append(Problem(f"No task is tagged {tag!r}.", suggest(tag, sorted(known_tags))))
    if problems:
        raise InputError(*problems)

    kept = list(tasks)
    if names:
        kept = [task for task in kept if task.name in named]
    if tags:
        kept = [task for task in kept if set(tags) & set(task.tags)]
    if not kept:
        raise InputError(Problem("No task has both such a name and such a tag.", "Drop one."))
    return kept
