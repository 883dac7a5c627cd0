"""Sharing work among nodes that come and go."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from mcpyard.errors import YardError
from mcpyard.node_pool import NodePool


def pool_of(**cpus):
    """Return a pool, the queue from which a suspended node learns whether it is back, and what was said."""
    fates = asyncio.Queue()
    said = []
    return NodePool(cpus, lambda _node: fates.get(), said.append), fates, said


async def take(pool, count):
    async with AsyncExitStack() as stack:
        return sorted([await stack.enter_async_context(pool.least_busy()) for _ in range(count)])


async def test_work_is_shared_by_cpus_among_the_nodes_that_can_be_reached():
    pool, _, _ = pool_of(a=1, b=3)
    assert await take(pool, 4) == ["a", "b", "b", "b"]
    pool.suspend("b")
    assert await take(pool, 2) == ["a", "a"]
    await pool.close()


async def test_work_waits_for_the_only_node_to_come_back():
    pool, fates, said = pool_of(a=1)
    pool.suspend("a")
    pool.suspend("a")
    waiting = asyncio.create_task(take(pool, 1))
    await asyncio.sleep(0)
    assert not waiting.done()

    fates.put_nowait(True)
    assert await waiting == ["a"]
    assert said == ["The Ray node a is out of reach. Its episodes start again.", "The Ray node a is back."]


@pytest.mark.parametrize("fate", ["dead", "silent"])
async def test_the_job_ends_when_its_last_node_is_lost(fate, monkeypatch):
    pool, fates, said = pool_of(a=1)
    if fate == "dead":
        fates.put_nowait(False)
    else:
        monkeypatch.setattr("mcpyard.node_pool.RECONNECT_SECONDS", 0)
    pool.suspend("a")
    with pytest.raises(YardError, match="--resume"):
        await take(pool, 1)
    assert said[-1] == "The Ray node a is lost."
