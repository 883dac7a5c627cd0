"""Measure the wall time of whole commands."""

from collections.abc import Callable, Iterator
from functools import partial

from harness import MCPYARD, Effort, Samples, in_turns, peer, wall_seconds
from table import SideBySide, TableRow


def measure(effort: Effort) -> Iterator[TableRow]:
    agent_env = peer("agentenv", "agent-env")
    turns: list[Callable[[], float]] = [
        partial(wall_seconds, MCPYARD, "demo", "--sandbox", "bwrap", expect="PASSED: score 1"),
        partial(wall_seconds, agent_env, "run", "hello", expect="passed"),
        partial(wall_seconds, MCPYARD, "--help", expect="usage"),
        partial(wall_seconds, agent_env, "--help", expect="Usage"),
    ]
    in_turns(1, *turns)  # Fill the file cache for both.

    attempts = effort.scaled(1000)
    job = (MCPYARD, "run", "demo", "--sandbox", "bwrap", "--attempts", attempts, "--jobs", 4)
    turns.append(partial(wall_seconds, *job, expect=f"{attempts} passed"))
    demo, hello, our_help, their_help, whole_job = in_turns(effort.rounds, *turns)
    each = Samples([seconds / attempts for seconds in whole_job.values])

    pair = SideBySide("Cold demo in two sandboxes", demo, "`agent-env run hello`", hello, " s")
    yield pair.at_least(1.5, hello / demo)
    pair = SideBySide("`--help`", our_help, "`agent-env`", their_help, " s")
    yield pair.at_least(10, their_help / our_help)
    pair = SideBySide(f"An episode in a saved job of {attempts:,}", each, "our cold demo", demo, " s")
    yield pair.at_least(50, demo / each)
