"""`mcpyard view`."""

import asyncio
import os
import sys
import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from mcpyard.cli.display import Display
from mcpyard.cli.options import add_prices, run_async
from mcpyard.reports.cost import Prices
from mcpyard.reports.viewer.page import export_page
from mcpyard.reports.viewer.server import serving_viewer


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="the folder of a run, a demo or an interop run"
    )
    parser.add_argument("other", type=Path, nargs="?", metavar="DIR", help="a later run to show beside it")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="write the page as one HTML file, and exit"
    )
    parser.add_argument(
        "--port", type=int, default=0, metavar="N", help="a loopback port (default: any free one)"
    )
    add_prices(parser)


def main(options: Namespace) -> int:
    display = Display()
    prices = Prices.read(options.prices) if options.prices else None
    folders = [path for path in (options.folder, options.other) if path]
    if options.output:
        export_page(folders, options.output, prices)
        display.say(f"Saved {options.output}")
        return 0

    with suppress(KeyboardInterrupt):
        run_async(_serve(folders, options.port, prices, display))
    return 0


async def _serve(folders: list[Path], port: int, prices: Prices | None, display: Display) -> None:
    async with serving_viewer(folders, port, prices) as url:
        announce(url, display)
        await asyncio.Event().wait()


def announce(url: str, display: Display) -> None:
    """Print a page's URL, and open it if a person is at a desktop."""
    display.say(url)
    display.say("Press Ctrl-C to stop.")
    if sys.stdout.isatty() and _has_desktop():
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _has_desktop() -> bool:
    return sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
