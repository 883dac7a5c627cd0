"""Export tasks in another harness's format, after checking that they would work there."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from mcpyard.bridges.exports.agentenv import export_agentenv
from mcpyard.bridges.exports.harbor import export_harbor
from mcpyard.bridges.exports.openenv import export_openenv
from mcpyard.env_server.episode import Episode
from mcpyard.errors import InputError, Mistake, Problem, ScriptError
from mcpyard.files import new_folder, undone_if_refused, writing
from mcpyard.runner.sandboxes.config import Images, load_config
from mcpyard.task import Task
from mcpyard.task_set import TaskSet


def _one_by_one(
    export: Callable[[Task, Path, Images], None], tasks: TaskSet, folder: Path, images: Images
) -> None:
    for task in tasks:
        export(task, folder, images)


FORMATS: dict[str, Callable[[TaskSet, Path, Images], None]] = {
    "agentenv": partial(_one_by_one, export_agentenv),
    "harbor": partial(_one_by_one, export_harbor),
    "openenv": export_openenv,
}
"""By name, the function that writes some tasks to an export's folder."""


def export_tasks(format_name: str, tasks: Sequence[Task], output: Path) -> None:
    """Write the tasks to a new folder. Raise `InputError`, and leave no folder, if any would not work."""
    images = load_config().images

    problems: list[Problem] = []
    for task in tasks:
        try:
            _check_exportable(task)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*dict.fromkeys(problems))

    folder = new_folder(output, "export")
    with undone_if_refused(folder), writing(folder):
        FORMATS[format_name](TaskSet.of(tasks), folder, images)


def _check_exportable(task: Task) -> None:
    """Raise `InputError` for what would otherwise show only in someone else's harness."""
    if task.own_environment is None:
        what = "only a task with a single native environment can be exported."
        raise task.error([Mistake(("environment",), what, "Leave it out.")])

    if task.judge:
        what = "the container that grades an exported task has no model's service, and no key."
        raise task.error([Mistake(("judge",), what, "Remove the judge, or leave the task out.")])

    for name in (task.environment, task.seed, *(check.file for _, check in task.programs)):
        if isinstance(name, str) and Path(name).is_absolute():
            what = f"names {name}, which would not exist in an image."
            raise InputError(Problem(what, "Write the path from the task's folder.", task.location))

    episode = Episode(task)  # This checks the seed, and each name of a table, column or tool.
    if task.script is not None:
        try:
            episode.play()
        except ScriptError as error:
            what = str(error).rstrip(".") + "."
            raise task.error([Mistake(("solution",), what, "Correct it.")]) from None
