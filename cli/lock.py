"""`mcpyard lock`: pin the content of a suite."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mcpyard.cli.display import Display
from mcpyard.cli.text import counted
from mcpyard.listings import one_load
from mcpyard.suite_files import SuiteFile
from mcpyard.suites import load_suite


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("suite", type=Path, metavar="SUITE", help="a suite's file, or its folder")


def main(options: Namespace) -> int:
    with one_load():
        suite = load_suite(SuiteFile.read(options.suite))
        record = suite.record()
    suite.write_lock()

    tasks = counted(len({entry.name for entry in suite.entries(None)}), "task")
    Display().say(f"Wrote {suite.lock_path}: {record}, {tasks}")
    return 0
