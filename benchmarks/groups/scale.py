"""Measure what thousands of tasks cost: start-up, starting an episode among many seeds, and memory."""

import json
import signal
import sys
import time
from collections.abc import Iterator
from functools import partial
from subprocess import DEVNULL, PIPE, Popen

from harness import MCPYARD, SUBJECTS, Effort, in_turns, output
from table import SideBySide, TableRow

SUBJECT = (sys.executable, SUBJECTS / "many_tasks.py")


def seconds_to_first_result(tasks: str) -> float:
    """Return how long `mcpyard run` takes to print its first episode."""
    began = time.perf_counter()
    command = [MCPYARD, "run", tasks, "--sandbox", "bwrap", "--json"]
    with Popen(command, stdout=PIPE, stderr=DEVNULL) as process:
        first = json.loads(process.stdout.readline())
        seconds = time.perf_counter() - began
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert first["status"] == "passed", first
    return seconds


def measure(effort: Effort) -> Iterator[TableRow]:
    count, half_way, at_end = json.loads(output(*SUBJECT, "pass", effort.divisor))
    growth = at_end / half_way
    yield TableRow(
        f"Memory over a pass through {count:,} instances",
        f"{at_end:.0f} MB at the end",
        f"{half_way:.0f} MB half way",
        f"{growth:.2f}x",
        "1.1x or less",
        growth <= 1.1,
    )

    turns = [partial(seconds_to_first_result, "families"), partial(seconds_to_first_result, "demo")]
    in_turns(1, *turns)  # Fill the file cache for both.
    many, one = in_turns(effort.rounds, *turns)
    yield SideBySide("The first episode of `run families`", many, "`run demo`", one, " s").at_most(
        2, many / one
    )

    def microseconds(seeds: int) -> float:
        return float(output(*SUBJECT, "starts", seeds))

    seeds = effort.scaled(1000)
    many, few = in_turns(min(effort.rounds, 3), partial(microseconds, seeds), partial(microseconds, 10))
    pair = SideBySide(
        f"An episode's start and first call, among {seeds:,} seeds", many, "among 10", few, " µs"
    )
    yield pair.at_most(2, many / few)
