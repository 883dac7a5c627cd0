"""`mcpyard serve --openenv`."""

import asyncio
import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout, suppress
from functools import partial

from mcpyard.access import SECRET_VARIABLE, Access, is_loopback
from mcpyard.cli.display import Display
from mcpyard.cli.options import positive, run_async
from mcpyard.errors import InputError, Problem
from mcpyard.task_files import load_tasks

IDLE_SECONDS = 1800
MAX_SESSIONS = 20_000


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


def refuse_its_options(options: Namespace) -> None:
    for name in ("host", "idle_seconds", "max_sessions"):
        if getattr(options, name) is not None:
            raise InputError(Problem(f"--{name.replace('_', '-')} goes only with --openenv.", "Remove it."))


def main(options: Namespace) -> int:
    import uvloop  # Here, like the server, so that a plain `serve` pays for neither.

    with suppress(KeyboardInterrupt):
        run_async(_serve(options), uvloop.new_event_loop)
    return 0


async def _serve(options: Namespace) -> None:
    from mcpyard.bridges.openenv.rollouts import rollouts
    from mcpyard.bridges.openenv.server import listening
    from mcpyard.bridges.openenv.sessions import Sessions
    from mcpyard.cli.sandbox_options import choose_providers

    host, display = options.host or "127.0.0.1", Display(as_json=options.json)
    access = Access.listening_on(host, os.environ)
    if not is_loopback(host) and not access.secret:
        fix = f"Set {SECRET_VARIABLE}, and have clients send it as `Authorization: Bearer ...`."
        raise InputError(Problem(f"--host {host} would let other machines in.", fix))
    tasks, providers = load_tasks(options.tasks), partial(choose_providers, options, display, trusted=True)
    with redirect_stdout(sys.stderr):  # An environment's code runs in this process, and may print.
        async with (
            rollouts(tasks, providers, display.warn, always_sandboxed=bool(options.sandbox)) as ready,
            Sessions(
                tasks, ready, options.idle_seconds or IDLE_SECONDS, options.max_sessions or MAX_SESSIONS
            ).expiring() as sessions,
            listening(sessions, access, host, options.port) as url,
        ):
            display.json_line({"url": url, "tasks": len(tasks)})
            display.say("Connect an OpenEnv client to that URL. Press Ctrl-C to stop.")
            await asyncio.Event().wait()
