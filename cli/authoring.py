"""What `check`, `replay` and `regrade` share."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, redirect_stdout
from pathlib import Path

from mcpyard.authoring.players import Players
from mcpyard.cli.display import Display
from mcpyard.cli.options import add_json
from mcpyard.cli.sandbox_options import add_sandbox, choose_providers
from mcpyard.env_server.deadline import interrupt_slow_tools
from mcpyard.env_server.pages import use_utc


def add_saved_run(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder that `run` or `demo` saved")
    parser.add_argument(
        "--task",
        action="append",
        default=[],
        metavar="TASK",
        help="use this in place of the task of the same name",
    )
    add_sandbox(parser)
    add_json(parser)


@asynccontextmanager
async def playing(options: Namespace, display: Display) -> AsyncIterator[Players]:
    """Tools run in this process, so they need a time limit, and what they print is not our output."""
    interrupt_slow_tools()
    use_utc()
    with redirect_stdout(sys.stderr):
        async with Players(
            lambda: choose_providers(options, display, trusted=True), always=bool(options.sandbox)
        ) as players:
            yield players


def tally(counts: Counter[str]) -> str:
    return f"{counts['passed']} passed, {counts['failed']} failed, {counts['error']} errors."


def say_indented(display: Display, text: str, style: str = "") -> None:
    display.say("  " + text.rstrip().replace("\n", "\n    "), style)
