"""Arguments that several commands share."""

import asyncio
import os
import signal
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from mcpyard.open_files import allow_many_open_files

T = TypeVar("T")


def add_tasks(parser: ArgumentParser) -> None:
    parser.add_argument(
        "tasks", nargs="+", metavar="TASK", help="a file of tasks, a folder, a suite or a bundled name"
    )


def add_split(parser: ArgumentParser) -> None:
    parser.add_argument("--split", metavar="NAME", help="only this split of a suite")


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=Path,
        metavar="DIR",
        help="a new folder for the record (default: one in mcpyard-runs)",
    )


def add_prices(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--prices", type=Path, metavar="FILE", help="show the cost, at the prices in this file"
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only JSON lines")


def positive(text: str) -> int:
    """Parse an option's value as a whole number from 1 up."""
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def run_async(
    work: Coroutine[Any, Any, T], loop_factory: Callable[[], asyncio.AbstractEventLoop] | None = None
) -> T:
    """Run a command's work, and let SIGTERM stop it in order, as Ctrl-C does."""
    allow_many_open_files()

    async def stoppable() -> T:
        task = asyncio.current_task()
        assert task is not None
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await work

    try:
        with asyncio.Runner(loop_factory=loop_factory) as runner:
            return runner.run(stoppable())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def new_uvloop() -> asyncio.AbstractEventLoop:
    """Return a faster event loop, for a command whose work repays the import."""
    import uvloop

    # Unlike asyncio, uvloop would let a sandbox inherit the files that our own parent left open.
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        if descriptor > 2:
            with suppress(OSError):  # The listing's own descriptor is closed by now.
                os.set_inheritable(descriptor, False)
    return uvloop.new_event_loop()
