import platform
from argparse import ArgumentParser, Namespace
from importlib.metadata import version

import apsw

from mcpyard import __version__
from mcpyard.cli.display import Display
from mcpyard.cli.options import run_async
from mcpyard.errors import YardError
from mcpyard.runner.sandboxes.choice import all_providers, checked_config, choose, load_provider
from mcpyard.runner.sandboxes.config import config_file


def configure(parser: ArgumentParser) -> None:
    pass


def main(options: Namespace) -> int:
    return run_async(_examine(Display()))


async def _examine(display: Display) -> int:
    display.say(f"mcpyard {__version__} on Python {platform.python_version()}, {platform.system()}")
    display.say(f"mcp {version('mcp')}, SQLite {apsw.sqlite_lib_version()}")
    config = checked_config()
    display.say(f"Config: {config_file() or 'none'}")
    for name in all_providers():
        try:
            reason = await load_provider(name, config).unavailable()
        except YardError as error:
            reason = str(error)
        display.say(f"{name:<8} {reason or 'works'}", "yellow" if reason else "green")
    chosen = await choose("auto", trusted=True, notify=lambda _: None)
    caveat = (
        ", which isolates nothing, so --agent-cmd needs --sandbox process" if chosen.name == "process" else ""
    )
    display.say(f"--sandbox auto takes {chosen.name}{caveat}.")
    return 0
