"""What `check`, `replay` and `regrade` share."""

import sys
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Coroutine
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, TypeVar

from mcpyard.cli.display import Display
from mcpyard.cli.options import add_json, run_async
from mcpyard.cli.sandbox_options import NO_SANDBOX, add_sandbox
from mcpyard.deadline import interrupt_slow_tools
from mcpyard.env_server.pages import use_utc

T = TypeVar("T")


def add_saved_run(parser: ArgumentParser) -> None:
    """Add the arguments of a command that reads a run's folder."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder that `run` or `demo` saved")
    parser.add_argument(
        "--task",
        action="append",
        default=[],
        metavar="TASK",
        help="use this in place of the task of the same name",
    )
    add_sandbox(parser, default=NO_SANDBOX)
    add_json(parser)


def run_with_tools(work: Coroutine[Any, Any, T]) -> T:
    """Run work that calls tools in this process. They get a timeout and UTC, and print to stderr."""
    interrupt_slow_tools()
    use_utc()
    with redirect_stdout(sys.stderr):
        return run_async(work)


def tally(counts: Counter[str]) -> str:
    return f"{counts['passed']} passed, {counts['failed']} failed, {counts['error']} errors."


def say_indented(display: Display, text: str) -> None:
    display.say("  " + text.rstrip().replace("\n", "\n    "))
