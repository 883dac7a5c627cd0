"""Measure mcpyard beside its peers, and print a table. Linux only."""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from subprocess import PIPE

import many_tasks
import model_relay
from client import NEW, OLD, BenchmarkClient
from harness import (
    MCPYARD,
    ROOT,
    SUBJECTS,
    MeasuredServer,
    Samples,
    agentenv_serving,
    in_turns,
    keep_peers_at_home,
    mcpyard_serving,
    on_port,
    output,
    peer,
    running,
    wall_seconds,
)
from load import latencies
from table import HEADER, SideBySide, TableRow
from tau2_retail import our_rate, their_rate
from trainer import open_socket, our_episode, reset_and_call, seahaven_episode

SMALL = 1000
SEAHAVEN = (peer("seahaven"), SUBJECTS / "seahaven_episodes.py")
OURS = (sys.executable, SUBJECTS / "mcpyard_episodes.py")


@dataclass(frozen=True)
class Effort:
    """How much work the measures do."""

    rounds: int = 5
    large_rows: int = 1_000_000
    divisor: int = 1
    """Counts and durations are divided by this."""

    def scaled(self, amount: int) -> int:
        return max(amount // self.divisor, 1)


SMOKE_TEST = Effort(rounds=1, large_rows=2000, divisor=20)


@cache
def task(rows: int) -> Path:
    """Write our task and Seahaven's fixture, with the same rows, and return the task's path."""
    output(*SEAHAVEN, "freeze", rows)
    Path(f"seed{rows}.json").write_text(json.dumps({"items": [f"item-{n}" for n in range(rows)]}))
    path = Path(f"rows{rows}.toml")
    path.write_text(
        f'prompt = "Add new."\nenvironment = "items"\nseed = "seed{rows}.json"\nlimits.calls = 10_000_000\n'
        '[[expect]]\nadded = "items"\nrow = { name = "new" }\n'
    )
    return path


def episodes(effort: Effort) -> Iterator[TableRow]:
    """Measure episodes per CPU-second through each side's Python API."""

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
    yield pair.at_least(10, small / their_small)
    pair = SideBySide(f"The same, {effort.large_rows:,} rows", large, "Seahaven", their_large)
    yield pair.at_least(100, large / their_large)
    pair = SideBySide("Its cost beside our own at 1,000", large, "ours", small)
    yield pair.at_most(1.5, small / large)


def openenv(effort: Effort) -> Iterator[TableRow]:
    """Measure the server's CPU time for an episode over OpenEnv's WebSocket."""

    def cost(server: MeasuredServer, episode: Callable[[str, int], None], rows: int, count: int) -> float:
        episode(server.url, rows)
        start = server.cpu_seconds()
        for _ in range(count):
            episode(server.url, rows)
        return (server.cpu_seconds() - start) / count * 1000

    serve = (peer("seahaven", "seahaven"), "serve", "--world", "seahaven_items:world", "--port", "{port}")
    for rows, target in ((SMALL, 4), (effort.large_rows, 25)):
        with (
            mcpyard_serving(task(rows), "--openenv") as mine,
            on_port("http://127.0.0.1:{port}", *serve, PYTHONPATH=str(SUBJECTS)) as other,
        ):
            ours, theirs = in_turns(
                effort.rounds,
                partial(cost, mine, our_episode, rows, effort.scaled(1000)),
                partial(cost, other, seahaven_episode, rows, effort.scaled(100)),
            )
        pair = SideBySide(
            f"Server CPU for an OpenEnv episode, {rows:,} rows", ours, "Seahaven", theirs, " ms"
        )
        yield pair.at_least(target, theirs / ours)


def calls(effort: Effort) -> Iterator[TableRow]:
    """Measure the CPU time of every server process for one tool call."""

    async def milliseconds_a_call(server: MeasuredServer, revision: str, count: int) -> float:
        async with BenchmarkClient(server.url, revision) as client:
            for _ in range(20):
                last = (await client.call("items_add_item", item="new"))["count"]

            start = server.cpu_seconds()
            for number in range(1, count // 2 + 1):
                assert await client.call("items_add_item", item="new") == {"count": last + number}
                assert len((await client.call("list_items", limit=20))["items"]) == 20
            return (server.cpu_seconds() - start) / count * 1000

    def cost(server: MeasuredServer, revision: str, count: int) -> float:
        return asyncio.run(milliseconds_a_call(server, revision, effort.scaled(count)))

    with (
        mcpyard_serving(task(SMALL), "--sandbox", "bwrap") as mine,
        agentenv_serving() as other,
        on_port("http://127.0.0.1:{port}/mcp", sys.executable, SUBJECTS / "bare_sdk.py", "{port}") as bare,
    ):
        old, bare_old, new, bare_new, theirs = in_turns(
            effort.rounds,
            partial(cost, mine, OLD, 2000),
            partial(cost, bare, OLD, 2000),
            partial(cost, mine, NEW, 2000),
            partial(cost, bare, NEW, 2000),
            partial(cost, other, OLD, 200),
        )
    yield SideBySide(f"CPU for a tool call, {OLD}", old, "AgentEnv", theirs, " ms").at_least(10, theirs / old)
    yield SideBySide("The same, beside a bare server", old, "SDK", bare_old, " ms").at_most(2, old / bare_old)
    yield SideBySide(f"The same, {NEW}", new, "SDK", bare_new, " ms").at_most(2, new / bare_new)


def commands(effort: Effort) -> Iterator[TableRow]:
    """Measure the wall time of whole commands."""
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
    yield pair.at_least(1, hello / demo)
    pair = SideBySide("`--help`", our_help, "`agent-env`", their_help, " s")
    yield pair.at_least(10, their_help / our_help)
    pair = SideBySide(f"An episode in a saved job of {attempts:,}", each, "our cold demo", demo, " s")
    yield pair.at_least(50, demo / each)


def live(effort: Effort) -> Iterator[TableRow]:
    """Measure the memory of episodes that stay open, in process and over OpenEnv."""
    most = effort.scaled(10_000)
    count, size = json.loads(output(*OURS, "live", task(SMALL), SMALL, most))
    their_count, their_size = json.loads(output(*SEAHAVEN, "live", SMALL, most))
    yield TableRow(
        "Live episodes with 1,024 descriptors",
        f"{count:,} at {size:.0f} kB",
        f"Seahaven {their_count:,} at {their_size:.0f} kB",
        f"{count / their_count:.0f}x",
        f"{most:,} at 250 kB or less",
        count >= most and size <= 250,
    )

    sockets = effort.scaled(900)  # Within the usual limit on this process's open files.
    with mcpyard_serving(task(SMALL), "--openenv") as server, ExitStack() as stack:
        our_episode(server.url, SMALL)
        before = server.resident_bytes()
        for _ in range(sockets):
            reset_and_call(stack.enter_context(open_socket(server.url)), SMALL)
        socket_size = (server.resident_bytes() - before) / sockets / 1000
    yield TableRow(
        "Live OpenEnv episodes, each on its WebSocket",
        f"{sockets:,} at {socket_size:.0f} kB",
        f"ours in process at {size:.0f} kB",
        f"{socket_size / size:.1f}x",
        "250 kB or less",
        socket_size <= 250,
    )


def load(effort: Effort) -> Iterator[TableRow]:
    """Measure the growth of memory, and the latency of calls, under many clients."""
    clients = effort.scaled(200)
    seconds = effort.scaled(120)

    megabytes = []
    with running(sys.executable, ROOT / "benchmarks/load.py", clients, seconds, stdout=PIPE) as crowd:
        for _ in range(3):
            time.sleep(seconds / 3 - 1)
            megabytes.append(MeasuredServer("", [crowd]).resident_bytes() / 1e6)
        count = int(crowd.stdout.read())
    growth = megabytes[-1] / megabytes[0]
    yield TableRow(
        f"Memory under {clients} clients, over {count:,} checked episodes",
        f"{megabytes[-1]:.0f} MB after {seconds} s",
        f"{megabytes[0]:.0f} MB a third of the way in",
        f"{growth:.2f}x",
        "1.1x or less",
        growth <= 1.1,
    )

    def p99(serving: Callable[[], AbstractContextManager[MeasuredServer]]) -> float:
        with serving() as server:
            times = asyncio.run(latencies(server.url, clients, seconds / 3))
        return times[len(times) * 99 // 100] * 1000

    our_server = partial(mcpyard_serving, task(SMALL))
    ours, theirs = in_turns(min(effort.rounds, 3), partial(p99, our_server), partial(p99, agentenv_serving))
    pair = SideBySide(f"p99 of a call, {clients} clients", ours, "AgentEnv", theirs, " ms")
    yield pair.at_least(1, theirs / ours)


def scale(effort: Effort) -> Iterator[TableRow]:
    """Measure what thousands of tasks cost."""
    return many_tasks.rows(effort.rounds, effort.divisor)


def relay(effort: Effort) -> Iterator[TableRow]:
    """Measure what the model relay costs."""
    return model_relay.rows(effort.rounds, effort.scaled(10))


def tau2(effort: Effort) -> Iterator[TableRow]:
    """Measure τ² retail's reference episodes, each with its grade."""
    count = effort.scaled(40)
    ours, theirs = in_turns(min(effort.rounds, 3), partial(our_rate, count), partial(their_rate, count))
    pair = SideBySide("τ² retail episodes per CPU-second, saved", ours, "τ²'s own", theirs)
    yield pair.at_least(1, ours / theirs)


GROUPS = {
    group.__name__: group for group in (episodes, openenv, calls, commands, live, load, scale, relay, tau2)
}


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
            for row in GROUPS[name](effort):
                print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
