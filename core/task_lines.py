"""Load the tasks of a JSON Lines file, which has one on each line."""

from pathlib import Path

from mcpyard.documents import MAX_PROBLEMS, Document, read_text
from mcpyard.errors import InputError, Problem
from mcpyard.listings import cached_for_one_load
from mcpyard.origins import Origin, Part
from mcpyard.task import Task

MAX_FILE_BYTES = 256 * 2**20


@cached_for_one_load
def load_task_lines(path: Path) -> list[Task]:
    """Return a file's tasks, or raise `InputError` with the mistakes of its first wrong lines."""
    origin = Origin(Document(path, "", None))
    tasks: dict[str, Task] = {}
    problems: list[Problem] = []
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    for number, line in enumerate(read_text(path, MAX_FILE_BYTES).split("\n"), 1):
        if len(problems) >= MAX_PROBLEMS:
            break
        if not line.strip():
            continue
        try:
            task = _task_on_line(origin, line, number)
        except InputError as error:
            problems += error.problems
            continue

        first = tasks.setdefault(task.name, task)
        if first is not task:
            what = f"{task.name!r} is also the name of the task on line {first.line(())}."
            problems.append(Problem(what, "Rename one of them.", str(path), number))

    if problems:
        raise InputError(*problems)
    if not tasks:
        raise InputError(Problem("holds no task.", "Write one on each line, as a JSON object.", str(path)))
    return list(tasks.values())


def _task_on_line(origin: Origin, line: str, number: int) -> Task:
    file = origin.location("")
    try:
        keys = Document.of_text(Path("line.json"), line).data
    except InputError as error:
        raise InputError(*(problem._replace(file=file, line=number) for problem in error.problems)) from None

    if not isinstance(keys, dict):
        raise InputError(Problem("not a task.", "Write one JSON object on each line.", file, number))
    if not isinstance(keys.get("name"), str):
        raise InputError(Problem("the task has no name.", 'Add "name": "...".', file, number))
    return Task(origin.of_part(Part(keys["name"], number)), **keys)
