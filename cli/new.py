"""`mcpyard new`: start a new environment and task in a folder."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mcpyard.authoring.scaffold import write_scaffold
from mcpyard.cli.text import inert


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where to put the files")


def main(options: Namespace) -> int:
    for path in write_scaffold(options.folder):
        print(inert(f"Wrote {path}"))

    name = shlex.quote(str(options.folder))
    hint = f"Play its solution with `mcpyard run {name}`, and test its grader with `mcpyard check {name}`."
    print(inert(hint))
    families = shlex.quote(str(options.folder / "note_families.py"))
    print(inert(f"Test a family of tasks with `mcpyard check {families}`."))
    return 0
