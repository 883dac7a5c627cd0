"""`mcpyard images build`: build our images ahead of a run."""

from argparse import ArgumentParser, Namespace

from mcpyard.cli.display import Display
from mcpyard.cli.options import run_async
from mcpyard.cli.sandbox_options import add_sandbox, sandbox_choice
from mcpyard.runner.sandboxes.builders import build_images
from mcpyard.task_files import load_tasks


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["build"], help="build each image that is not current")
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="also build for these tasks' environments")
    add_sandbox(parser, default="the config's, or a running engine")


def main(options: Namespace) -> int:
    return run_async(_build(options, Display()))


async def _build(options: Namespace, display: Display) -> int:
    tasks = load_tasks(options.tasks) if options.tasks else []
    async for image in build_images(sandbox_choice(options), tasks, display.say):
        display.say(f"{image.tag} is current in {image.provider}.")
    return 0
