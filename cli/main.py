"""Parse the command line, run one subcommand, and turn errors into exit statuses."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from mcpyard import __version__
from mcpyard.cli.text import inert
from mcpyard.errors import InputError, YardError
from mcpyard.startup import pause_gc, resume_gc

COMMANDS = {
    "demo": "run the item store and the scripted agent, end to end",
    "run": "run an agent on tasks, and grade each episode",
    "serve": "serve tasks to your own MCP client, and grade what it did",
    "new": "start a new environment and task in a folder",
    "play": "play the agent in the browser, and save that as a task",
    "check": "find a task's mistakes, and the wrong runs that its grader would pass",
    "lock": "pin a suite's tasks with a hash of each",
    "replay": "play saved episodes again, and show the first difference",
    "regrade": "score saved episodes against their edited tasks",
    "view": "look at a run in the browser",
    "report": "show a run's statistics, compare two runs, or export one",
    "interop": "test an MCP client, judged by what reached the store",
    "export": "write tasks for AgentEnv, Harbor or OpenEnv",
    "images": "build the sandbox images",
    "clean": "remove the sandboxes that ended runs left",
    "doctor": "show what works on this machine",
}
EXIT_STATUS = "exit status: 0 all passed, 1 something failed, 2 a wrong call or task file, 3 an error of ours"
EXIT_STATUS_WITHOUT_VERDICT = "exit status: 0 done, 2 a wrong call or file, 3 an error of ours"
COMMANDS_WITH_VERDICT = ("demo", "run", "serve", "check", "replay", "regrade", "interop")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An item's name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")

    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    is_whole_program = argv is None
    if is_whole_program:
        pause_gc()
    parser = _parser(chosen=words[0])
    if is_whole_program:
        resume_gc()

    options = parser.parse_args(words)
    try:
        return int(options.main(options))
    except InputError as error:
        print(inert(str(error)), file=sys.stderr)
        return 2
    except YardError as error:
        print(inert(str(error)), file=sys.stderr)
        return 3
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except OSError as error:
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or the flush at exit would complain again.
        if isinstance(error, BrokenPipeError):
            return 141
        print(inert(f"mcpyard can't go on: {error}"), file=sys.stderr)
        return 3
    except Exception:
        sys.excepthook(*sys.exc_info())  # A bug of ours, which must not look like a failed task.
        return 3


def _parser(chosen: str) -> argparse.ArgumentParser:
    """Build the parser. Only the chosen command is imported, which keeps `--help` instant."""
    parser = argparse.ArgumentParser(
        "mcpyard",
        description="Run an agent against an MCP environment, each in a sandbox, and grade what it changed.",
        epilog=EXIT_STATUS,
    )
    parser.add_argument("--version", action="version", version=f"mcpyard {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        sentence = f"{summary[0].upper()}{summary[1:]}."
        epilog = EXIT_STATUS_WITHOUT_VERDICT
        if name in COMMANDS_WITH_VERDICT:
            epilog = EXIT_STATUS
        command = commands.add_parser(name, help=summary, description=sentence, epilog=epilog)
        if name == chosen:
            module = import_module(f"mcpyard.cli.{name}")
            module.configure(command)
            command.set_defaults(main=module.main)
    return parser
