"""Measure the wall time of a job and of `check`, beside the release that `make` installs from git."""

import json
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import MCPYARD, Effort, in_turns, output, peer, wall_seconds
from table import SideBySide, TableRow

RELEASE = peer("release", "mcpyard")
RELEASE_NAME = "0.1.0"


def job_seconds(program: Path, attempts: int) -> float:
    """Return how long a job of oracle episodes takes. Each must be saved as passed, with its two calls."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        options = ("--sandbox", "bwrap", "--attempts", attempts, "--jobs", 4, "--output", folder)
        seconds = wall_seconds(program, "run", "demo", *options, expect=f"{attempts} passed")

        episodes = list(folder.glob("episodes/demo/*"))
        assert len(episodes) == attempts, f"{program} saved {len(episodes)} episodes"
        for episode in episodes:
            assert json.loads((episode / "result.json").read_text())["status"] == "passed", episode
            assert len((episode / "calls.jsonl").read_text().splitlines()) == 2, episode
    return seconds


class TimedCheck:
    """One program's `check` of some tasks, and what it reported."""

    def __init__(self, program: Path, names: list[str]) -> None:
        self._command = (program, "check", *names, "--json")
        self.tasks: list[str] = []
        self.mutants = 0

    def seconds(self) -> float:
        """Run the check, and return how long it took. Every task must pass."""
        start = time.perf_counter()
        printed = output(*self._command)
        seconds = time.perf_counter() - start

        reports = [json.loads(line) for line in printed.splitlines()]
        assert reports, "no task was checked"
        assert all(report["status"] == "passed" for report in reports), printed
        self.tasks = [report["task"] for report in reports]
        self.mutants = sum(report["killed"] for report in reports)
        return seconds


def job_row(effort: Effort) -> TableRow:
    attempts = effort.scaled(1000)
    ours, theirs = in_turns(
        min(effort.rounds, 3),
        partial(job_seconds, MCPYARD, attempts),
        partial(job_seconds, RELEASE, attempts),
    )
    pair = SideBySide(f"A saved job of {attempts:,} oracle episodes", ours, RELEASE_NAME, theirs, " s")
    return pair.at_least(2, theirs / ours)


def check_row(effort: Effort) -> TableRow:
    names = ["items"]
    if effort.divisor == 1:
        names.append("warehouse")

    our_check = TimedCheck(MCPYARD, names)
    their_check = TimedCheck(RELEASE, names)
    ours, theirs = in_turns(min(effort.rounds, 3), our_check.seconds, their_check.seconds)
    assert sorted(our_check.tasks) == sorted(their_check.tasks), "the two checked different tasks"

    title = f"`check {' '.join(names)}`, with {our_check.mutants:,} mutants"
    beside = f"{RELEASE_NAME}, with {their_check.mutants:,} mutants,"
    return SideBySide(title, ours, beside, theirs, " s").at_least(1.5, theirs / ours)


def measure(effort: Effort) -> Iterator[TableRow]:
    for program in (MCPYARD, RELEASE):
        job_seconds(program, 1)  # Fill the file cache for both.
    yield job_row(effort)
    yield check_row(effort)
