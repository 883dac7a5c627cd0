"""`mcpyard doctor`: show the versions, and which sandboxes work on this machine."""

import platform
from argparse import ArgumentParser, Namespace
from importlib.metadata import version

import apsw

from mcpyard import __version__
from mcpyard.cli.display import Display
from mcpyard.cli.options import run_async
from mcpyard.runner.sandboxes.choice import (
    all_providers,
    checked_config,
    choose,
    load_provider,
    why_unavailable,
)
from mcpyard.runner.sandboxes.config import config_file
from mcpyard.runner.sandboxes.provider import ignore_message


def configure(parser: ArgumentParser) -> None:
    """Add nothing, since the command has no arguments."""


def main(options: Namespace) -> int:
    return run_async(_examine(Display()))


async def _examine(display: Display) -> int:
    display.say(f"mcpyard {__version__} on Python {platform.python_version()}, {platform.system()}")
    display.say(f"mcp {version('mcp')}, SQLite {apsw.sqlite_lib_version()}")
    config = checked_config()
    display.say(f"Config: {config_file() or 'none'}")

    for name in all_providers():
        reason = await why_unavailable(name, config)
        if reason:
            display.say(f"{name:<8} {reason}".rstrip(), "yellow")
            continue

        display.say(f"{name:<8} works", "green")
        warning = await load_provider(name, config).missing_limits()
        if warning:
            display.say(f"{'':<8} {warning}", "yellow")

    chosen = await choose("auto", trusted=True, notify=ignore_message, config=config)
    line = f"--sandbox auto takes {chosen.name}"
    if not chosen.isolates:
        line += ", which isolates nothing, so --agent-cmd needs --sandbox process"
    display.say(f"{line}.")
    return 0
