"""Whose fault a model's failure is, on services that behave differently in company."""

import asyncio
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from mcpyard.clock import AgentClock
from mcpyard.errors import YardError
from mcpyard.gateway.relay import session as model_session
from mcpyard.gateway.relay.request import WIRE_FORMATS, ModelRequest
from mcpyard.gateway.relay.response import ModelRefusal
from mcpyard.gateway.relay.session import ConversationRefused, ModelSession, OutOfTime
from mcpyard.gateway.relay.turns import ServiceTurns
from mcpyard.model_log import Message


def request_of(length, model="m", offers_tools=True):
    return ModelRequest(WIRE_FORMATS["chat"], b"x" * length, model, offers_tools)


class Service:
    """It works on a request for as many turns of the event loop as `steps` says, on a time of its own."""

    url = "http://service"

    def __init__(self, steps=lambda service, messages: 1):
        self.now = 0.0
        self.in_flight = 0
        self.turns = ServiceTurns()
        self._steps = steps

    async def send(self, request):
        self.in_flight += 1
        try:
            await asyncio.sleep(0)
            for _ in range(self._steps(self, request.body)):
                self.now += 0.1
                await asyncio.sleep(0)
        finally:
            self.in_flight -= 1
        return SimpleNamespace(answer=SimpleNamespace(message=Message("ok")))

    async def is_up(self, like):
        return True


@pytest.fixture(autouse=True)
def _without_waits(monkeypatch):
    monkeypatch.setattr(model_session, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr("mcpyard.clock.TICK_SECONDS", 0)
    monkeypatch.setattr(model_session, "TICK_SECONDS", 0)


def session_on(service, time_limit=1000):
    return ModelSession(service, AgentClock(lambda: service.now), time_limit, repeats=[])


async def endings(service, episodes, time_limit=1000):
    """Run conversations of three requests side by side, and return how each ended."""

    async def converse():
        session = session_on(service, time_limit)
        try:
            for length in (1, 2, 3):
                await session.complete(request_of(length))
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


@pytest.mark.parametrize("side_request", [request_of(1, model="small"), request_of(1, offers_tools=False)])
async def test_an_answered_request_of_another_kind_does_not_show_that_the_set_up_works(side_request):
    def steps(service, messages):
        if len(messages) > 1:
            raise ModelRefusal("This model takes no tools.", is_transient=False)
        return 1

    session = session_on(Service(steps))
    await session.complete(side_request)
    with pytest.raises(YardError, match="takes no tools"):
        await session.complete(request_of(2))


async def test_time_that_runs_out_between_requests_is_measured_again_alone():
    steps = [5, 30]
    service = Service(lambda service, messages: steps.pop())
    session = session_on(service, time_limit=4)
    running_out = asyncio.create_task(session.run_out())
    await session.complete(request_of(1))
    while not running_out.done():
        service.now += 0.01
        await asyncio.sleep(0)
    assert service.now > 3 + 4 - 0.5  # The slow first answer has been forgiven.


@pytest.mark.parametrize("was_refused", [False, True])
async def test_an_agent_that_gives_up_during_an_outage_is_not_graded(was_refused):
    refusals = [ModelRefusal("Down")] * was_refused

    def steps(service, messages):
        if refusals:
            raise refusals.pop()
        return 10**6

    service = Service(steps)
    session = session_on(service)
    asking = asyncio.create_task(session.complete(request_of(1)))
    while service.now < 1:
        await asyncio.sleep(0)
    asking.cancel()
    await asyncio.wait([asking])
    with pytest.raises(YardError, match="gave up") if was_refused else nullcontext():
        await session.check_abandoned_requests()
