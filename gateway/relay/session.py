"""One episode's requests to a model, and the experiments that find whose fault a failure is.

A service's wording says little: one 500 means that the model wrote nonsense, and another that some other
episode filled the cache. So we ask again, alone, and see whether the episode's first request still works.
"""

import asyncio
import itertools
import random
from contextlib import suppress
from typing import NoReturn
from weakref import WeakSet

from mcpyard.clock import TICK_SECONDS, AgentClock, awake_timeout
from mcpyard.errors import OutOfCredit, PermanentError, YardError
from mcpyard.gateway.relay.request import ModelRequest
from mcpyard.gateway.relay.response import ModelRefusal, ModelResponse
from mcpyard.gateway.relay.service import ModelService
from mcpyard.model_log import Message
from mcpyard.waiting import race

TRIES = 4
TRIES_IF_RATE_LIMITED = 8
"""The waits between these outlast a quota's window of one minute."""
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 60.0
CONFIRMATIONS = 2
"""The model is to blame once the service has so often answered the first request and refused this one."""


class ConversationRefused(Exception):
    """The service works, but not for what this model has written. The episode is graded."""

    def __init__(self, refusal: ModelRefusal) -> None:
        super().__init__(str(refusal))
        self.http = refusal.http


class OutOfTime(Exception):
    """The model has used up its time. The episode is graded."""


class ModelSession:
    """Asks a model for its answers. During a request, the agent's clock runs only while the model works."""

    def __init__(
        self, service: ModelService, clock: AgentClock, time_limit: float, repeats: list[Message]
    ) -> None:
        """`repeats` collects the answers that the agent never sees, so that their tokens can be counted."""
        self.time_limit = time_limit
        self._service = service
        self._turns = service.turns
        self._clock = clock
        self._repeats = repeats
        self._answered: list[ModelRequest] = []
        self._in_flight: set[ModelRequest] = set()
        self._abandoned: set[ModelRequest] = set()
        """The requests that the agent has stopped waiting for, since it last got an answer."""
        self._held_up: WeakSet[ModelRequest] = WeakSet()
        """The requests that an outage or an experiment has kept waiting."""
        self._seconds_answering = 0.0
        """The part of the clock's time that went on requests."""
        self._is_timed_alone = True
        """Whether all of that time was measured with no other episode's request in flight."""

    async def complete(self, request: ModelRequest) -> ModelResponse:
        """Return the model's answer. Raise `ConversationRefused`, `OutOfTime`, or `YardError`."""
        self._in_flight.add(request)
        try:
            with self._clock.paused():
                response = await self._ask_until_sure(request)
        except asyncio.CancelledError:
            self._abandoned.add(request)
            raise
        finally:
            self._in_flight.remove(request)
        self._abandoned.clear()
        self._answered.append(request)
        return response

    async def run_out(self) -> None:
        """Return once the agent has used up its time between requests, and no other episode is to blame."""
        while True:
            await self._clock.run_out(self.time_limit)
            if self._in_flight:  # That request finds out for itself.
                await asyncio.sleep(TICK_SECONDS)
            elif self._is_timed_alone:
                return
            else:
                with self._clock.paused(), suppress(OutOfTime):
                    async with self._turns.alone():
                        await self._time_earlier_requests()

    async def check_abandoned_requests(self) -> None:
        """Raise `YardError` if the agent has ended without an answer, and the service is to blame."""
        unanswered = [*self._abandoned, *self._in_flight]
        self._abandoned.clear()
        if not unanswered:
            return
        was_held_up = any(request in self._held_up for request in unanswered)
        if was_held_up or not await self._service.is_up(unanswered[0]):
            raise YardError(f"The agent gave up waiting for the model service at {self._service.url}.")

    async def _ask_until_sure(self, request: ModelRequest) -> ModelResponse:
        try:
            try:
                return await self._ask_with_retries(request)
            except OutOfTime:
                self._held_up.add(request)
                async with self._turns.alone():
                    return await self._time_again(request)
        except ModelRefusal as refusal:
            if refusal.is_about_quota:  # A quota is the account's, whatever the model wrote.
                raise self._outage(refusal) from refusal
            async with self._turns.alone():
                return await self._find_blame(request)

    async def _ask_with_retries(self, request: ModelRequest) -> ModelResponse:
        if self._turns.is_taken:
            self._held_up.add(request)
        for tries in itertools.count(1):
            try:
                async with self._turns.together():
                    self._is_timed_alone = False
                    return await self._ask_on_the_clock(request)
            except ModelRefusal as refusal:
                self._held_up.add(request)
                most_tries = TRIES_IF_RATE_LIMITED if refusal.is_about_quota else TRIES
                if not refusal.is_transient or tries >= most_tries:
                    raise
                await asyncio.sleep(_wait_after(refusal, tries))
        raise AssertionError("unreachable")

    async def _ask_on_the_clock(self, request: ModelRequest) -> ModelResponse:
        """Send a request once. The time of a refused request is not the model's."""

        async def run_out() -> NoReturn:
            await self._clock.run_out(self.time_limit)
            raise OutOfTime

        used_before = self._clock.used
        try:
            with self._clock.charged():
                return await race(self._service.send(request), run_out())
        except ModelRefusal as refusal:
            self._clock.refund(max(self._clock.used - used_before, 0.0))
            if refusal.discarded is not None:
                self._repeats.append(refusal.discarded)
            raise
        finally:
            self._seconds_answering += max(self._clock.used - used_before, 0.0)

    async def _time_earlier_requests(self) -> None:
        """Send the answered requests again, and replace their times on the clock with the new ones.

        The caller has the service to itself, so that no request waits behind another episode's.
        """
        self._clock.refund(self._seconds_answering)
        self._seconds_answering = 0.0
        self._is_timed_alone = True
        for earlier in list(self._answered):
            with suppress(ModelRefusal):
                response = await self._ask_on_the_clock(earlier)
                self._repeats.append(response.answer.message)

    async def _time_again(self, request: ModelRequest) -> ModelResponse:
        """Time the episode's requests again from zero, and raise `OutOfTime` if time still runs out."""
        with suppress(OutOfTime):
            await self._time_earlier_requests()
            if self._clock.used < self.time_limit:
                return await self._ask_on_the_clock(request)

        # From outside, a service that hangs and a model that never stops writing look the same.
        if not await self._service.is_up(request):
            raise YardError("The model service stopped answering.")
        raise OutOfTime

    async def _find_blame(self, request: ModelRequest) -> ModelResponse:
        """Alternate a refused request with the episode's first one like it, to see if only the former fails.

        The caller has the service to itself.
        """
        control = next((each for each in self._answered if each.is_control_for(request)), None)
        for confirmations in itertools.count():
            try:
                return await self._ask_on_the_clock(request)
            except OutOfTime:
                return await self._time_again(request)
            except ModelRefusal as refusal:
                if refusal.is_about_quota or control is None:
                    raise self._outage(refusal) from refusal
                if confirmations == CONFIRMATIONS:
                    raise ConversationRefused(refusal) from refusal
            await self._require_answer(control)
        raise AssertionError("unreachable")

    async def _require_answer(self, request: ModelRequest) -> None:
        """Raise `YardError` unless the service answers a request. That costs the agent no time."""
        try:
            async with awake_timeout(self.time_limit):
                response = await self._service.send(request)
        except ModelRefusal as refusal:
            raise self._outage(refusal) from refusal
        except TimeoutError:
            raise YardError("The model service stopped answering.") from None
        self._repeats.append(response.answer.message)

    def _outage(self, refusal: ModelRefusal) -> YardError:
        if refusal.is_transient:
            return YardError(f"The model service at {self._service.url} keeps failing.\n{refusal}")
        words = f"The model service at {self._service.url} refused the request.\n{refusal}"
        if refusal.is_about_quota:
            return OutOfCredit(words)
        return PermanentError(words)


def _wait_after(refusal: ModelRefusal, tries: int) -> float:
    """Return the seconds to wait: what the service asks for, or else a doubling time with some jitter."""
    if refusal.retry_after is not None:
        return min(refusal.retry_after, LONGEST_WAIT_SECONDS)
    return FIRST_WAIT_SECONDS * 2.0 ** (tries - 1) * random.uniform(1.0, 1.25)
