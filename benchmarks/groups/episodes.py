"""Measure episodes per CPU-second through each side's Python API."""

from collections.abc import Iterator
from functools import partial

from harness import Effort, in_turns, output
from item_store import OURS, SEAHAVEN, SMALL, task
from table import SideBySide, TableRow


def measure(effort: Effort) -> Iterator[TableRow]:
    def ours(rows: int) -> float:
        return float(output(*OURS, "episodes", task(rows), rows, effort.scaled(2)))

    def theirs(rows: int) -> float:
        return float(output(*SEAHAVEN, "episodes", rows, effort.scaled(2)))

    small, their_small, large, their_large = in_turns(
        effort.rounds,
        partial(ours, SMALL),
        partial(theirs, SMALL),
        partial(ours, effort.large_rows),
        partial(theirs, effort.large_rows),
    )
    pair = SideBySide("Episodes per CPU-second, 1,000 rows", small, "Seahaven", their_small)
    yield pair.at_least(20, small / their_small)
    pair = SideBySide(f"The same, {effort.large_rows:,} rows", large, "Seahaven", their_large)
    yield pair.at_least(100, large / their_large)
    pair = SideBySide("Its cost beside our own at 1,000", large, "ours", small)
    yield pair.at_most(1.5, small / large)
