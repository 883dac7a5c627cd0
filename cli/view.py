import os
import sys
import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from mcpyard.cli.display import Display
from mcpyard.errors import InputError, Problem
from mcpyard.files import write_export
from mcpyard.reports.viewer.page import page_for
from mcpyard.reports.viewer.server import ViewServer


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="the folder of a run, a demo or an interop run"
    )
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="write the page as one HTML file, and exit"
    )
    parser.add_argument(
        "--port", type=int, default=0, metavar="N", help="a loopback port (default: any free one)"
    )


def main(options: Namespace) -> int:
    display = Display()
    page = page_for(options.folder, whole=bool(options.output))  # A wrong folder is refused here either way.
    if options.output:
        write_export(options.output, page, options.folder)
        display.say(f"Saved {options.output}")
        return 0
    try:
        server = ViewServer(options.folder, options.port)
    except (OSError, OverflowError) as error:
        problem = Problem(f"Can't listen on port {options.port}: {error}.", "Choose another with --port.")
        raise InputError(problem) from None
    with server, suppress(KeyboardInterrupt):
        display.say(server.url)
        display.say("Press Ctrl-C to stop.")
        if sys.stdout.isatty() and (
            sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
        ):
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
    return 0
