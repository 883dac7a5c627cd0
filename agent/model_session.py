"""One episode's requests to a model, and the experiments that find whose fault a failure is.

A service's wording says little: one 500 means that the model wrote nonsense, and another that some other
episode filled the cache. So we ask again, alone, and see whether the episode's first request still works.
"""

import asyncio
import itertools
import random
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from mcpyard.agent.model_turns import ServiceTurns
from mcpyard.clock import AgentClock
from mcpyard.errors import ModelRefusal, PermanentError, YardError
from mcpyard.interfaces import Model
from mcpyard.results import Message
from mcpyard.waiting import race

TRIES = 4
TRIES_IF_RATE_LIMITED = 7
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 60.0
CONFIRMATIONS = 2
"""How often the service must answer the first request, yet refuse the present one, to blame the model."""

Completion = tuple[Message, dict[str, Any]]


class ConversationRefused(Exception):
    """The service works, but not for what this model has written. The episode is graded."""


class OutOfTime(Exception):
    """The model has used up its time. The episode is graded."""


@dataclass(frozen=True)
class _ChatRequest:
    messages: list[Any]
    tools: list[Any]


class ModelSession:
    """Asks a model for its answers. The agent's clock runs only while the model is working on one."""

    def __init__(self, model: Model, turns: ServiceTurns, clock: AgentClock, time_limit: float) -> None:
        self._model = model
        self._turns = turns
        self._clock = clock
        self.time_limit = time_limit
        self._requests: list[_ChatRequest] = []
        self._seconds_answering = 0.0
        """The part of the clock's time that went on requests. The rest went on the task's own delays."""

    async def complete(self, messages: list[Any], tools: list[Any]) -> Completion:
        """Return the model's answer. Raise `ConversationRefused`, `OutOfTime`, or `YardError`."""
        request = _ChatRequest(messages, tools)
        self._requests.append(request)
        try:
            try:
                return await self._ask_with_retries(request)
            except OutOfTime:
                async with self._turns.alone():
                    return await self._time_again(request)
        except ModelRefusal as refusal:
            if refusal.is_about_quota:  # A quota is the account's, whatever the model wrote.
                raise self._outage(refusal) from refusal
            async with self._turns.alone():
                return await self._find_blame(request)

    async def _ask_with_retries(self, request: _ChatRequest) -> Completion:
        for tries in itertools.count(1):
            try:
                async with self._turns.together():
                    return await self._ask_on_the_clock(request)
            except ModelRefusal as refusal:
                most_tries = TRIES_IF_RATE_LIMITED if refusal.is_about_quota else TRIES
                if not refusal.is_transient or tries >= most_tries:
                    raise
                await asyncio.sleep(_wait_after(refusal, tries))
        raise AssertionError("unreachable")

    async def _ask_on_the_clock(self, request: _ChatRequest) -> Completion:
        """Send a request once. The time of a refused request is not the model's."""

        async def run_out() -> NoReturn:
            await self._clock.run_out(self.time_limit)
            raise OutOfTime

        used_before = self._clock.used
        try:
            with self._clock.charged():
                return await race(self._model.complete(request.messages, request.tools), run_out())
        except ModelRefusal:
            self._clock.refund(self._clock.used - used_before)
            raise
        finally:
            self._seconds_answering += self._clock.used - used_before

    async def _time_again(self, request: _ChatRequest) -> Completion:
        """Time the episode's requests again from zero, and raise `OutOfTime` if time still runs out.

        The caller has the service to itself, so that no request waits behind another episode's.
        """
        self._clock.refund(self._seconds_answering)
        self._seconds_answering = 0.0
        with suppress(OutOfTime):
            for earlier in self._requests[:-1]:
                with suppress(ModelRefusal):
                    await self._ask_on_the_clock(earlier)
            if self._clock.used < self.time_limit:
                return await self._ask_on_the_clock(request)

        # From outside, a service that hangs and a model that never stops writing look the same.
        if not await self._model.is_up():
            raise YardError("The model service stopped answering.")
        raise OutOfTime

    async def _find_blame(self, request: _ChatRequest) -> Completion:
        """Alternate a refused request with the episode's first one, to see if only the former fails.

        The caller has the service to itself.
        """
        first_request = self._requests[0]
        for confirmations in itertools.count():
            try:
                return await self._ask_on_the_clock(request)
            except OutOfTime:
                return await self._time_again(request)
            except ModelRefusal as refusal:
                if refusal.is_about_quota or request is first_request:
                    raise self._outage(refusal) from refusal
                if confirmations == CONFIRMATIONS:
                    raise ConversationRefused(str(refusal)) from refusal
            await self._require_answer(first_request)
        raise AssertionError("unreachable")

    async def _require_answer(self, request: _ChatRequest) -> None:
        """Raise `YardError` unless the service answers a request. That costs the agent no time."""
        try:
            async with asyncio.timeout(self.time_limit):
                await self._model.complete(request.messages, request.tools)
        except ModelRefusal as refusal:
            raise self._outage(refusal) from refusal
        except TimeoutError:
            raise YardError("The model service stopped answering.") from None

    def _outage(self, refusal: ModelRefusal) -> YardError:
        if refusal.is_transient:
            return YardError(f"The model service at {self._model.url} keeps failing.\n{refusal}")
        return PermanentError(f"The model service at {self._model.url} refused the request.\n{refusal}")


def _wait_after(refusal: ModelRefusal, tries: int) -> float:
    """Return the seconds to wait: what the service asks for, or else a doubling time with some jitter."""
    if refusal.retry_after is not None:
        return min(refusal.retry_after, LONGEST_WAIT_SECONDS)
    return FIRST_WAIT_SECONDS * 2.0 ** (tries - 1) * random.uniform(0.8, 1.2)
