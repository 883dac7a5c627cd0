from argparse import ArgumentParser, Namespace
from pathlib import Path

from mcpyard.bridges.exports.agentenv import export_agentenv
from mcpyard.bridges.exports.harbor import export_harbor
from mcpyard.cli.display import Display
from mcpyard.cli.options import add_tasks
from mcpyard.env_server.episode import Episode
from mcpyard.errors import InputError, Mistake, Problem, ScriptError
from mcpyard.files import new_folder, undone_if_refused, writing
from mcpyard.runner.sandboxes.config import load_config
from mcpyard.task import Task
from mcpyard.task_files import load_tasks

FORMATS = {"agentenv": export_agentenv, "harbor": export_harbor}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "format", choices=FORMATS, help="an AgentEnv bundle, or a Harbor folder for each task"
    )
    add_tasks(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new folder")


def main(options: Namespace) -> int:
    tasks, images = load_tasks(options.tasks), load_config().images
    if problems := [problem for task in tasks for problem in _problems(task)]:
        raise InputError(*dict.fromkeys(problems))
    folder = new_folder(options.output, "export")
    with undone_if_refused(folder), writing(folder):
        FORMATS[options.format](tasks, folder, images)
    Display().say(f"Exported {len(tasks)} task{'s' * (len(tasks) > 1)} to {folder}")
    return 0


def _problems(task: Task) -> tuple[Problem, ...]:
    """What would otherwise show only in someone else's harness."""
    if task.own_environment is None:
        what, fix = "only a task with one environment, of our own, can be exported.", "Leave it out."
        return task.error([Mistake(("environment",), what, fix)]).problems
    names = [task.environment, task.seed, *(check.file for check in task.python)]
    if absolute := [name for name in names if isinstance(name, str) and Path(name).is_absolute()]:
        what = f"names {absolute[0]}, which would not exist in an image."
        return (Problem(what, "Write the path from the task's folder.", task.location),)
    try:
        episode = Episode(task)
        if task.script:
            episode.play()
    except InputError as error:
        return error.problems
    except ScriptError as error:
        return task.error([Mistake(("solution",), f"{error}".rstrip(".") + ".", "Correct it.")]).problems
    return ()
