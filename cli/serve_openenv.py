"""`mcpyard serve --openenv`."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout, suppress
from pathlib import Path

from mcpyard.access import SECRET_VARIABLE
from mcpyard.bridges.openenv.limits import IDLE_SECONDS, MAX_SESSIONS, SessionLimits
from mcpyard.cli.benchmark_options import task_arguments
from mcpyard.cli.display import Display
from mcpyard.cli.options import new_uvloop, positive, run_async
from mcpyard.cli.sandbox_options import sandbox_choice
from mcpyard.errors import InputError, Problem
from mcpyard.task_set import TaskSet


def configure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("with --openenv")
    group.add_argument("--host", help=f"where to listen (default: 127.0.0.1; others need {SECRET_VARIABLE})")
    group.add_argument(
        "--idle-seconds",
        type=positive,
        metavar="N",
        help=f"drop an episode after this long without a message (default: {IDLE_SECONDS})",
    )
    group.add_argument(
        "--max-sessions", type=positive, metavar="N", help=f"refuse more at once (default: {MAX_SESSIONS})"
    )
    group.add_argument(
        "--output", type=Path, metavar="DIR", help="save each finished episode to this run folder"
    )


def refuse_its_options(options: Namespace) -> None:
    """Raise `InputError` if an option that needs --openenv was given without it."""
    for name in ("host", "idle_seconds", "max_sessions", "output"):
        if getattr(options, name) is not None:
            raise InputError(Problem(f"--{name.replace('_', '-')} goes only with --openenv.", "Remove it."))


def main(options: Namespace) -> int:
    with suppress(KeyboardInterrupt):
        run_async(_serve(options), new_uvloop)
    return 0


async def _serve(options: Namespace) -> None:
    from mcpyard.bridges.openenv.server import dedicate_process, serving_openenv

    display = Display(as_json=options.json)
    tasks = TaskSet(task_arguments(options))
    limits = SessionLimits(options.max_sessions or MAX_SESSIONS, options.idle_seconds or IDLE_SECONDS)
    host = options.host or "127.0.0.1"
    dedicate_process()

    with redirect_stdout(sys.stderr):  # An environment's code runs in this process, and may print.
        async with serving_openenv(
            tasks,
            sandbox_choice(options),
            limits,
            display.warn,
            host=host,
            port=options.port,
            output=options.output,
        ) as server:
            display.json_line({"url": server.url, "tasks": len(tasks)})
            display.say("Connect an OpenEnv client to that URL. Press Ctrl-C to stop.")
            await asyncio.Event().wait()
