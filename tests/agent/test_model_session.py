"""Whose fault a model's failure is, on services that behave differently in company."""

import asyncio

import pytest

from mcpyard.agent import model_session
from mcpyard.agent.model_session import ConversationRefused, ModelSession, OutOfTime
from mcpyard.agent.model_turns import ServiceTurns
from mcpyard.clock import AgentClock
from mcpyard.errors import ModelRefusal, YardError
from mcpyard.results import Message


class Service:
    """It works on a request for as many turns of the event loop as `steps` says, on a time of its own."""

    url = "http://service"

    def __init__(self, steps=lambda service, messages: 1):
        self.now = 0.0
        self.in_flight = 0
        self._steps = steps

    async def complete(self, messages, tools):
        self.in_flight += 1
        try:
            await asyncio.sleep(0)
            for _ in range(self._steps(self, messages)):
                self.now += 0.1
                await asyncio.sleep(0)
        finally:
            self.in_flight -= 1
        return Message("ok"), {}

    async def is_up(self):
        return True


@pytest.fixture(autouse=True)
def _without_waits(monkeypatch):
    monkeypatch.setattr(model_session, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr("mcpyard.clock.TICK_SECONDS", 0)


async def endings(service, episodes, time_limit=1000):
    """Run conversations of three requests side by side, and return how each ended."""
    turns = ServiceTurns()

    async def converse():
        session = ModelSession(service, turns, AgentClock(lambda: service.now), time_limit)
        try:
            for length in (1, 2, 3):
                await session.complete(["message"] * length, [])
        except (ConversationRefused, OutOfTime, YardError) as error:
            return type(error).__name__
        return "replied"

    return set(await asyncio.gather(*(converse() for _ in range(episodes))))


@pytest.mark.parametrize("episodes", [1, 8])
async def test_a_cache_that_other_episodes_fill_is_never_the_models_fault(episodes):
    def steps(service, messages):
        if service.in_flight > 1 and len(messages) > 1:
            raise ModelRefusal("Context size has been exceeded.", is_transient=False)
        return 5

    assert await endings(Service(steps), episodes) == {"replied"}


@pytest.mark.parametrize("episodes", [1, 8])
@pytest.mark.parametrize(
    ("refusal", "from_length", "ending"),
    [
        (ModelRefusal("any words", is_transient=False), 3, "ConversationRefused"),
        (ModelRefusal("any words", is_transient=True), 3, "ConversationRefused"),
        (ModelRefusal("any words", is_transient=True, is_about_quota=True), 3, "YardError"),
        (ModelRefusal("context length", is_transient=True), 1, "YardError"),
        (ModelRefusal("context length", is_transient=False), 1, "PermanentError"),
    ],
)
async def test_a_refusal_is_the_models_only_if_its_first_request_still_works(
    refusal, from_length, ending, episodes
):
    def steps(service, messages):
        if len(messages) >= from_length:
            raise refusal
        return 1

    assert await endings(Service(steps), episodes) == {ending}


@pytest.mark.parametrize("episodes", [1, 8])
@pytest.mark.parametrize(("seconds_each", "ending"), [(1, "replied"), (2, "OutOfTime")])
async def test_time_spent_behind_other_episodes_is_not_the_models(seconds_each, ending, episodes):
    service = Service(lambda service, messages: 10 * seconds_each)
    assert await endings(service, episodes, time_limit=4) == {ending}


@pytest.mark.parametrize("episodes", [1, 8])
async def test_a_request_that_stalls_once_is_not_the_models(episodes):
    stalls = [1000]
    service = Service(lambda service, messages: stalls.pop() if stalls else 1)
    assert await endings(service, episodes, time_limit=4) == {"replied"}
