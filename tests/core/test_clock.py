"""An agent's clock, on a time that the test moves."""

import asyncio
import math

import pytest

from mcpyard.clock import LONGEST_STEP_SECONDS, AgentClock


class Time:
    def __init__(self):
        self.now = 0.0
        self.clock = AgentClock(lambda: self.now)

    def passes(self, seconds):
        """Move on in quarter seconds, looking at the clock as its ticks do, and return what it shows."""
        for _ in range(4 * seconds):
            self.now += 0.25
            shown = self.clock.used
        return shown


@pytest.fixture
async def time():
    time = Time()
    watching = asyncio.create_task(time.clock.run_out(math.inf))
    await asyncio.sleep(0)
    yield time
    watching.cancel()


async def test_an_agents_time_stands_still_while_the_runner_does(time):
    time.now += 35  # As Ctrl-Z would.
    assert time.clock.used == LONGEST_STEP_SECONDS


async def test_a_pause_stops_the_clock_unless_the_wait_is_charged(time):
    assert time.passes(1) == 1
    with time.clock.paused():
        with time.clock.paused():
            assert time.passes(5) == 1
        with time.clock.charged():
            assert time.passes(2) == 3
        assert time.passes(5) == 3
    time.clock.refund(2)
    assert time.passes(1) == 2


async def test_the_clock_starts_with_the_agent_and_runs_out_at_its_limit():
    time = Time()
    assert time.passes(9) == 0
    running_out = asyncio.create_task(time.clock.run_out(2))
    await asyncio.sleep(0)
    assert time.passes(2) == 2
    await running_out
    assert time.passes(9) == 2


async def test_the_clock_stands_still_while_the_sandbox_is_held_up(time):
    troubles = ["a rate limit"]
    time.clock.pause_while(lambda: bool(troubles))
    assert time.passes(5) == 0
    troubles.clear()
    assert time.passes(2) == 2
