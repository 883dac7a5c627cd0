"""Measure the CPU time of every server process for one tool call."""

import asyncio
import sys
from collections.abc import Iterator
from functools import partial

from client import NEW, OLD, BenchmarkClient
from harness import (
    SUBJECTS,
    Effort,
    MeasuredServer,
    agentenv_serving,
    in_turns,
    mcpyard_serving,
    on_port,
)
from item_store import SMALL, task
from table import SideBySide, TableRow


def measure(effort: Effort) -> Iterator[TableRow]:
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
    yield SideBySide(f"CPU for a tool call, {OLD}", old, "AgentEnv", theirs, " ms").at_least(12, theirs / old)
    yield SideBySide("The same, beside a bare server", old, "SDK", bare_old, " ms").at_most(2, old / bare_old)
    yield SideBySide(f"The same, {NEW}", new, "SDK", bare_new, " ms").at_most(2, new / bare_new)
