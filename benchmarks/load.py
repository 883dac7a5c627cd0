"""Many clients at once through the gateway, with every write accounted for.

Usage: `load.py episodes|conversations CLIENTS SECONDS`.
"""

import asyncio
import secrets
import sys
import time
from collections.abc import Awaitable, Callable

from client import BenchmarkClient
from conversations import checked_conversation, conversation_tasks

from mcpyard import Task, load_task
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice

WRITES = 10


async def checked_episode(runtime: Runtime, task: Task) -> None:
    """Add items whose names no other episode uses, and check that the result holds exactly those."""
    names = [secrets.token_hex(8) for _ in range(WRITES)]
    async with runtime.episode(task) as episode:
        async with BenchmarkClient(await episode.url()) as client:
            for name in names:
                await client.call("items_add_item", item=name)
        result = await episode.finish()

    assert result.status != "error", result.reasons
    assert [change.after["name"] for change in result.changes] == names, "a lost or crossed write"
    for call, name in zip(result.calls, names, strict=True):
        assert [change.after["name"] for change in call.changes] == [name], "a write in the wrong call"


async def crowded_episodes(clients: int, seconds: float) -> int:
    return await crowd(checked_episode, [load_task("demo")], clients, seconds)


async def crowded_conversations(clients: int, seconds: float) -> int:
    return await crowd(checked_conversation, conversation_tasks(), clients, seconds)


async def crowd(
    play: Callable[[Runtime, Task], Awaitable[None]], tasks: list[Task], clients: int, seconds: float
) -> int:
    """Let each client play one episode after another, and return how many they played."""

    async def keep_running(number: int) -> int:
        count = 0
        while time.monotonic() < end:
            await play(runtime, tasks[(number + count) % len(tasks)])
            count += 1
        return count

    async with Runtime(await SandboxChoice("auto").providers(trusted=True, notify=print)) as runtime:
        await runtime.prepare(tasks)
        end = time.monotonic() + seconds
        return sum(await asyncio.gather(*(keep_running(number) for number in range(clients))))


async def latencies(url: str, clients: int, seconds: float) -> list[float]:
    """Let every client add to one store as fast as it is answered. Return each call's seconds, sorted."""
    everyone = asyncio.Barrier(clients)
    counts = []
    times = []

    async def keep_calling() -> None:
        async with BenchmarkClient(url) as client:
            await everyone.wait()
            end = time.monotonic() + seconds
            while (start := time.monotonic()) < end:
                answer = await client.call("items_add_item", item="new")
                counts.append(answer["count"])
                times.append(time.monotonic() - start)

    await asyncio.gather(*(keep_calling() for _ in range(clients)))
    assert sorted(counts) == list(range(min(counts), min(counts) + len(counts))), "a lost or doubled write"
    return sorted(times)


if __name__ == "__main__":
    crowds = {"episodes": crowded_episodes, "conversations": crowded_conversations}
    print(asyncio.run(crowds[sys.argv[1]](int(sys.argv[2]), float(sys.argv[3]))))
