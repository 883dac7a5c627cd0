"""Find and load tasks and scripts, reporting all of their mistakes together."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from mcpyard.check_mistakes import check_mistakes
from mcpyard.documents import Document
from mcpyard.errors import InputError, Mistake, Problem, suggest
from mcpyard.packages import package_folder
from mcpyard.script import Script, reference_mistakes
from mcpyard.sources import source_mistakes
from mcpyard.task import Task

BUNDLED_TASKS = package_folder("tasks")
_NOT_TASKS = {"pyproject.toml", "mcpyard.toml", "ruff.toml", "uv.toml"}


def load_task(name: str | os.PathLike[str]) -> Task:
    """Load one task, from a file or by its bundled name."""
    first, *others = load_tasks([name])
    if others:
        raise InputError(Problem(f"holds {len(others) + 1} tasks.", "Name one of them.", os.fspath(name)))
    return first


def load_tasks(names: Iterable[Task | str | os.PathLike[str]]) -> list[Task]:
    """Load task files, folders of them and bundled names."""
    tasks: dict[str, Task] = {}
    problems: list[Problem] = []
    names = list(names)
    tasks |= {task.name: task for task in names if isinstance(task, Task)}
    for path in find_tasks(name for name in names if not isinstance(name, Task)):
        try:
            task = _load(path)
        except InputError as error:
            problems += error.problems
            continue
        twin = tasks.setdefault(task.name, task).document.path
        if not twin.samefile(path):
            problems.append(Problem(f"has the same name as {twin}.", "Rename one of them.", str(path)))
    if problems:
        raise InputError(*problems)
    return list(tasks.values())


def find_tasks(names: Iterable[str | os.PathLike[str]]) -> list[Path]:
    return [path for name in names for path in _find(os.fspath(name))]


def bundled_tasks() -> dict[str, list[Path]]:
    """The files that each bundled name stands for."""
    bundled: dict[str, list[Path]] = {}
    for file in sorted(BUNDLED_TASKS.glob("*/*.toml")):
        bundled[file.stem] = [file]
        bundled.setdefault(file.parent.name, []).append(file)
    return bundled


def load_script(path: Path) -> Script:
    document = Document.read(path)
    script = document.parse(Script)
    if not document.data:
        raise InputError(Problem("is empty.", "Add `calls` or a `reply`, or use --agent nop.", str(path)))
    if mistakes := list(reference_mistakes(script)):
        raise document.error(mistakes)
    return script


def _load(path: Path) -> Task:
    task = Task.of(Document.read(path))
    problems = list(task.error(_mistakes(task)).problems)
    try:
        _ = task.seed_data
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(*problems)
    return task


def _mistakes(task: Task) -> Iterator[Mistake]:
    yield from source_mistakes(task.environment, task.folder)
    yield from check_mistakes(task)
    if task.script:
        yield from reference_mistakes(task.script, "solution", "solution_reply")


def _find(name: str) -> list[Path]:
    path = Path(name)
    if path.is_file():
        return [path]
    if path.is_dir() and (found := _tasks_in(path)):
        return found
    if name in (bundled := bundled_tasks()):
        return bundled[name]
    if path.is_dir():
        raise InputError(Problem("holds no .toml task.", "Name the folder that the tasks are in.", name))
    fix = "Check the path." if path.suffix or len(path.parts) > 1 else suggest(name, bundled)
    raise InputError(Problem("no such task file, folder or bundled task.", fix, name))


def _tasks_in(folder: Path) -> list[Path]:
    """Every TOML file, except those of other tools and those that a task names as its seed."""
    visible = (path for path in folder.glob("[!.]*") if path.name not in _NOT_TASKS)
    files = sorted(path for path in visible if path.suffix.lower() == ".toml")
    seeds = set()
    for path in files:
        with suppress(InputError):  # Loading it reports the problem.
            if isinstance(seed := Document.read(path).data.get("seed"), str):
                seeds.add(folder / seed)
    return [path for path in files if path not in seeds]


def select_tasks(tasks: list[Task], names: list[str], tags: list[str]) -> list[Task]:
    """Those with any of the names and any of the tags. A filter that fits no task is misspelt."""
    known_names, known_tags = [task.name for task in tasks], sorted({t for task in tasks for t in task.tags})
    named = {glob: {name for name in known_names if fnmatchcase(name, glob)} for glob in names}
    problems = [Problem(f"No task is named {g!r}.", suggest(g, known_names)) for g in names if not named[g]]
    problems += [
        Problem(f"No task is tagged {t!r}.", suggest(t, known_tags)) for t in tags if t not in known_tags
    ]
    kept = [task for task in tasks if not names or any(task.name in found for found in named.values())]
    kept = [task for task in kept if not tags or set(tags) & set(task.tags)]
    if problems or not kept:
        raise InputError(*problems or [Problem("No task has both such a name and such a tag.", "Drop one.")])
    return kept
