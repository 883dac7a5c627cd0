"""`mcpyard export`: write tasks in another harness's format."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mcpyard.bridges.exports.formats import FORMATS, export_tasks
from mcpyard.cli.display import Display
from mcpyard.cli.options import add_split, add_tasks
from mcpyard.task_set import TaskSet


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "format",
        choices=FORMATS,
        help="an AgentEnv bundle, Harbor's task folders, or an OpenEnv server",
    )
    add_tasks(parser)
    add_split(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new folder")


def main(options: Namespace) -> int:
    tasks = TaskSet(options.tasks, split=options.split)
    export_tasks(options.format, tasks, options.output)
    noun = "task" if len(tasks) == 1 else "tasks"
    Display().say(f"Exported {len(tasks)} {noun} to {options.output}")
    return 0
