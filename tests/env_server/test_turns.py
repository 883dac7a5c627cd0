"""An episode's work runs in the order of its arrival, whether or not it has to wait."""

import asyncio
from functools import partial

from mcpyard.env_server import turns
from mcpyard.env_server.turns import TurnQueue


async def test_work_that_comes_during_a_break_does_not_overtake(monkeypatch):
    queue = TurnQueue()
    done = []
    monkeypatch.setattr(turns, "SLICE_SECONDS", 0)
    first = asyncio.create_task(queue.run(partial(done.append, "first")))
    await asyncio.sleep(0)

    monkeypatch.setattr(turns, "SLICE_SECONDS", 1000)
    await queue.run(partial(done.append, "second"))
    await first
    assert done == ["first", "second"]


async def test_queued_work_runs_though_its_caller_is_cancelled(monkeypatch):
    queue = TurnQueue()
    done = []
    monkeypatch.setattr(turns, "SLICE_SECONDS", 0)
    caller = asyncio.create_task(queue.run(partial(done.append, "abandoned")))
    await asyncio.sleep(0)
    assert done == []

    caller.cancel()
    await queue.run(partial(done.append, "next"))
    assert done == ["abandoned", "next"]
