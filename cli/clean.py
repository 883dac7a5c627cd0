"""`mcpyard clean`: remove the sandboxes that ended runs have left behind."""

from argparse import ArgumentParser, Namespace
from collections import Counter

from mcpyard.cli.display import Display
from mcpyard.cli.options import run_async
from mcpyard.cli.sandbox_options import add_sandbox, sandbox_choice
from mcpyard.runner.sandboxes.clean import Cleanup, clean


def configure(parser: ArgumentParser) -> None:
    add_sandbox(parser, default="those on this machine, and the config's")
    parser.add_argument(
        "--other-machines", action="store_true", help="also remove stopped sandboxes that other machines made"
    )


def main(options: Namespace) -> int:
    return run_async(_clean(options, Display()))


async def _clean(options: Namespace, display: Display) -> int:
    counts: Counter[str] = Counter()
    choice = sandbox_choice(options)
    async for cleanup in clean(choice, other_machines=options.other_machines, warn=display.warn):
        counts[cleanup.outcome] += 1
        _show(cleanup, display)

    noun = "sandbox" if counts["removed"] == 1 else "sandboxes"
    display.say(f"Removed {counts['removed']} {noun}.")
    return 3 if counts["failed"] else 0


def _show(cleanup: Cleanup, display: Display) -> None:
    sandbox = f"{cleanup.sandbox} ({cleanup.provider})"
    match cleanup.outcome:
        case "removed":
            display.say(f"Removed {sandbox}.")
        case "left":
            display.say(f"Left {sandbox}: {cleanup.reason}")
        case "failed":
            display.warn(f"Can't remove {sandbox}: {cleanup.reason}")
