"""`mcpyard play`: play the agent in the browser, and save that as a task."""

import asyncio
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from mcpyard.authoring.play.server import serving_console
from mcpyard.authoring.play.start import PlayStart, load_start
from mcpyard.cli.authoring import run_with_tools
from mcpyard.cli.display import Display
from mcpyard.cli.options import positive
from mcpyard.cli.sandbox_options import NO_SANDBOX, add_sandbox, sandbox_choice
from mcpyard.cli.view import announce


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("task", metavar="TASK", help="one task, or an environment: a Python file or a bundled name")
    add("--seed", type=Path, metavar="PATH", help="for an environment: the rows to start from")
    add("--generate", type=positive, metavar="SIZE", help="for an environment: start from generated rows")
    add("--port", type=int, default=0, metavar="N", help="a loopback port (default: any free one)")
    add_sandbox(parser, default=NO_SANDBOX)


def main(options: Namespace) -> int:
    start = load_start(options.task, options.seed, options.generate)
    with suppress(KeyboardInterrupt):
        run_with_tools(_serve(start, options, Display()))
    return 0


async def _serve(start: PlayStart, options: Namespace, display: Display) -> None:
    async with serving_console(start, sandbox_choice(options), display.warn, options.port) as url:
        announce(url, display)
        await asyncio.Event().wait()
