"""Measure the growth of memory, and the latency of calls, under many clients."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from subprocess import PIPE

from harness import (
    ROOT,
    Effort,
    MeasuredServer,
    agentenv_serving,
    in_turns,
    mcpyard_serving,
    running,
)
from item_store import SMALL, task
from load import latencies
from table import SideBySide, TableRow


def memory_row(kind: str, clients: int, seconds: int) -> TableRow:
    """Run a crowd of clients, which checks each of its episodes, and compare its memory early and late."""
    megabytes = []
    with running(sys.executable, ROOT / "benchmarks/load.py", kind, clients, seconds, stdout=PIPE) as crowd:
        for _ in range(3):
            time.sleep(seconds / 3 - 1)
            megabytes.append(MeasuredServer("", [crowd]).resident_bytes() / 1e6)
        printed = crowd.stdout.read()
        assert crowd.wait() == 0, f"See the failure with: benchmarks/load.py {kind} {clients} {seconds}"

    growth = megabytes[-1] / megabytes[0]
    return TableRow(
        f"Memory under {clients} clients, over {int(printed):,} checked {kind}",
        f"{megabytes[-1]:.0f} MB after {seconds} s",
        f"{megabytes[0]:.0f} MB a third of the way in",
        f"{growth:.2f}x",
        "1.1x or less",
        growth <= 1.1,
    )


def measure(effort: Effort) -> Iterator[TableRow]:
    clients = effort.scaled(200)
    seconds = effort.scaled(120)
    yield memory_row("episodes", clients, seconds)
    yield memory_row("conversations", clients, effort.scaled(90))

    def p99(serving: Callable[[], AbstractContextManager[MeasuredServer]]) -> float:
        with serving() as server:
            times = asyncio.run(latencies(server.url, clients, seconds / 3))
        return times[len(times) * 99 // 100] * 1000

    our_server = partial(mcpyard_serving, task(SMALL))
    ours, theirs = in_turns(min(effort.rounds, 3), partial(p99, our_server), partial(p99, agentenv_serving))
    pair = SideBySide(f"p99 of a call, {clients} clients", ours, "AgentEnv", theirs, " ms")
    yield pair.at_least(1, theirs / ours)
