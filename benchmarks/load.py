"""Many clients at once through the gateway, with every write accounted for."""

import asyncio
import secrets
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from client import Client

from mcpyard import Task, load_task
from mcpyard.agent.nop import Act, Nop, Turn
from mcpyard.gateway.route import Route
from mcpyard.interop.serving import listening
from mcpyard.runner.episode import run_episode
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import choose

WRITES = 10


class Writer(Nop):
    """Adds items whose names no other episode uses, and replies with those names."""

    def __init__(self, port: int) -> None:
        self._port = port

    @asynccontextmanager
    async def started(self, runtime: Runtime, task: Task, route: Route, turn: Turn) -> AsyncIterator[Act]:
        async def act() -> None:
            names = [secrets.token_hex(8) for _ in range(WRITES)]
            async with Client(f"http://127.0.0.1:{self._port}{route.path}") as client:
                for name in names:
                    await client.call("items_add_item", item=name)
            turn.reply = " ".join(names)

        yield act


async def crowded_episodes(clients: int, seconds: float) -> int:
    """Each client runs one episode after another. Return how many ran, having checked them all."""
    task, count = load_task("demo"), 0

    async def work() -> None:
        nonlocal count
        while time.monotonic() < end:
            result = await run_episode(runtime, task, Writer(port))
            names = result.reply.split()
            assert len(names) == WRITES, result.reasons
            assert [change.after["name"] for change in result.changes] == names, "a lost or crossed write"
            assert [[c.after["name"] for c in call.changes] for call in result.calls] == [[n] for n in names]
            count += 1

    provider = await choose("auto", trusted=True, notify=print)
    async with Runtime([task], provider) as runtime, listening(runtime.gateway) as port:
        await runtime.check_tasks()
        end = time.monotonic() + seconds
        await asyncio.gather(*(work() for _ in range(clients)))
    return count


async def latencies(url: str, clients: int, seconds: float) -> list[float]:
    """Every client adds to one store as fast as it is answered. Return each call's seconds, sorted."""
    everyone, counts, times = asyncio.Barrier(clients), [], []

    async def work() -> None:
        async with Client(url) as client:
            await everyone.wait()
            end = time.monotonic() + seconds
            while (start := time.monotonic()) < end:
                counts.append((await client.call("items_add_item", item="new"))["count"])
                times.append(time.monotonic() - start)

    await asyncio.gather(*(work() for _ in range(clients)))
    assert sorted(counts) == list(range(min(counts), min(counts) + len(counts))), "a lost or doubled write"
    return sorted(times)


if __name__ == "__main__":
    print(asyncio.run(crowded_episodes(int(sys.argv[1]), float(sys.argv[2]))))
