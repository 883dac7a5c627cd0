"""Measure mcpyard beside its peers and its last release, and print a table. Linux only."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

from harness import Effort, keep_peers_at_home
from table import HEADER

GROUPS = (
    "episodes",
    "openenv",
    "calls",
    "commands",
    "release",
    "check",
    "live",
    "load",
    "scale",
    "relay",
    "tau2",
)
"""The modules of groups/, in the table's order. Each has a function `measure`, which yields its rows."""

SMOKE_TEST = Effort(rounds=1, large_rows=2000, divisor=20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} (default: all)")
    parser.add_argument("--smoke", action="store_true", help="do just enough to show that each group runs")
    options = parser.parse_args()
    for name in options.groups:
        if name not in GROUPS:
            parser.error(f"There is no group {name!r}. Choose from: {', '.join(GROUPS)}.")

    effort = SMOKE_TEST if options.smoke else Effort()
    with tempfile.TemporaryDirectory() as scratch:
        keep_peers_at_home(Path(scratch))
        os.chdir(scratch)
        print(HEADER)
        for name in options.groups or GROUPS:
            group = importlib.import_module(f"groups.{name}")
            for row in group.measure(effort):
                print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
