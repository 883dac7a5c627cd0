"""What `replay` and `regrade` share: the tasks and the calls of a run's saved episodes."""

from collections.abc import Sequence
from pathlib import Path

from mcpyard.calls import Call
from mcpyard.errors import InputError, Problem, YardError, suggest
from mcpyard.listings import one_load
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result
from mcpyard.suites import load_entry
from mcpyard.task import Task
from mcpyard.task_files import load_tasks
from mcpyard.task_sources import find_bundled, made

MASKED = "A granted variable's value is masked in its record, which is therefore not what happened."
UNLIMITED_CALLS = 10**9


class StateNotRestored(YardError):
    """A saved episode's calls now lead to another state."""

    def __init__(self) -> None:
        super().__init__("Its calls no longer lead to the saved state. `mcpyard replay` shows where.")


def saved_tasks(folder: RunFolder, replacements: Sequence[Task | str]) -> dict[str, Task]:
    """Return each saved episode's task by name: a replacement that the user named, or else the original."""
    sources = {result.task: result.task_source for result in folder.results()}
    if not sources:
        raise InputError(Problem("holds no finished episode.", "Name another run.", str(folder.path)))

    tasks = {task.name: task for task in load_tasks(replacements)}
    for name, task in tasks.items():
        if name not in sources:
            what = f"the run has no task called {name!r}."
            raise InputError(Problem(what, suggest(name, sources), task.location))

    originals = []
    with one_load():
        for name, source in sources.items():
            if name not in tasks:
                originals.append(_original(folder, name, source))
        return tasks | {task.name: task for task in load_tasks(originals)}


def _original(folder: RunFolder, name: str, source: str) -> Task | str:
    """Return the task that a result's `task_source` names, or the argument that loads it."""
    if not source:
        what = f"the task {name!r} was made in Python, so the run names no file for it."
        raise InputError(Problem(what, "Give it with --task.", str(folder.path)))

    if not Path(source).is_absolute():
        bundled = find_bundled(source)  # A bundled name means that task, even beside a folder of that name.
        return made(load_entry(bundled[0])) if bundled else source

    file = source.removesuffix(f":{name}")
    if not Path(file).exists():
        raise InputError(Problem("is gone.", "Say where the task is now, with --task.", file))
    return source


def executed_calls(saved: Result) -> list[Call]:
    """Return the calls that reached the environment, in the order in which it ran them."""
    calls = [call for call in saved.calls if call.step is not None]
    return sorted(calls, key=lambda call: call.step or 0)


def without_faults(task: Task) -> Task:
    """Return the task for playing `executed_calls` again. Those have already got past its faults."""
    if not task.faults:
        return task
    return task.model_copy(update={"faults": []})


def without_judges(task: Task) -> Task:
    """Return the task for work that asks no judge, and so needs no model's service."""
    if not task.judge:
        return task
    return task.model_copy(update={"judge": []})


def without_call_rules(task: Task) -> Task:
    """Return the task for restoring a saved state, whatever tools and budget it now allows."""
    limits = task.limits.model_copy(update={"calls": UNLIMITED_CALLS})
    return task.model_copy(update={"faults": [], "tools": None, "limits": limits})
