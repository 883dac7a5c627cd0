"""Measure τ²-bench's retail episodes through `mcpyard run`, and through τ²'s own code."""

import json
from collections.abc import Iterator
from functools import partial
from subprocess import PIPE

from harness import MCPYARD, SUBJECTS, Effort, MeasuredServer, in_turns, output, peer, running
from table import SideBySide, TableRow

SPARE = 4
"""Episodes that run after the measured ones, so that every process is still there to be asked."""


def our_rate(count: int) -> float:
    """Return the episodes per CPU-second of a saved run in sandboxes, over `count` tasks after the first."""
    tasks = [f"tau2:retail:{number}" for number in range(1 + count + SPARE)]
    command = (MCPYARD, "run", *tasks, "--python", peer("benchmarks"), "--sandbox", "bwrap", "--json")
    seconds = []
    with running(*command, stdout=PIPE) as process:
        for number, line in enumerate(process.stdout):
            assert json.loads(line)["score"] == 1, line
            if number in (0, count):
                seconds.append(MeasuredServer("", [process]).cpu_seconds())
    return count / (seconds[1] - seconds[0])


def their_rate(count: int) -> float:
    """Return the same for τ²'s own environment and evaluator, in one process and with no record."""
    return float(output(peer("benchmarks"), SUBJECTS / "tau2_episodes.py", 1, count))


def measure(effort: Effort) -> Iterator[TableRow]:
    count = effort.scaled(40)
    ours, theirs = in_turns(min(effort.rounds, 3), partial(our_rate, count), partial(their_rate, count))
    pair = SideBySide("τ² retail episodes per CPU-second, saved", ours, "τ²'s own", theirs)
    yield pair.at_least(1, ours / theirs)
