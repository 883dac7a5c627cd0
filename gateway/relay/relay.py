"""An episode's way to its model. The key stays here, and so do the service's outages."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable
from typing import NoReturn

from mcpyard.errors import PermanentError, YardError
from mcpyard.gateway.relay.providers import ServiceAddress
from mcpyard.gateway.relay.reach import ReachesOut
from mcpyard.gateway.relay.request import WIRE_FORMATS, ModelRequest
from mcpyard.gateway.relay.response import ModelResponse, without_usage_chunk
from mcpyard.gateway.relay.service import ModelService, model_service
from mcpyard.gateway.relay.session import ConversationRefused, ModelSession, OutOfTime
from mcpyard.gateway.relay.transcript import Transcript
from mcpyard.interfaces import AgentAnswer, OpenEpisode
from mcpyard.relaying import Headers, WholeResponse
from mcpyard.waiting import race

MAX_REQUESTS = 2000
MAX_SENT_BYTES = 2**29
"""An episode's requests are kept, because they may have to be timed again."""
MAX_REFUSALS = 10
"""Each refused request costs an experiment, during which other episodes wait."""


class ModelRelay:
    """Sends one episode's requests to the service, records them, and ends the episode when it must."""

    def __init__(
        self, episode: OpenEpisode, address: ServiceAddress, service: ModelService, max_tokens: int | None
    ) -> None:
        self._episode = episode
        self._log = episode.model_log
        self._max_tokens = max_tokens
        self._session = ModelSession(service, episode.clock, episode.time_limit, self._log.repeats)
        self._transcript = Transcript(self._log, episode.calls)
        self._endpoints = {
            each.path: each for each in WIRE_FORMATS.values() if each.provider == address.provider_name
        }
        self._outcome: AgentAnswer | YardError | None = None
        self._is_over = asyncio.Event()
        self._refused: dict[bytes, ConversationRefused] = {}
        self._requests = 0
        self._sent_bytes = 0
        self._tokens = 0

    async def supervise(self, work: Awaitable[AgentAnswer], seconds: float) -> AgentAnswer:
        """Act as `OpenEpisode.supervise` does, and also stop the agent at an outage or its cap on tokens."""
        self._session.time_limit = seconds
        try:
            answer = await self._episode.supervise(race(self._until_over(), work, self._run_out_of_time()))
        finally:
            self._transcript.link_calls()
        if self._outcome is None:
            await self._session.check_abandoned_requests()
        return answer

    async def complete(self, request: ModelRequest) -> ModelResponse:
        """Return the model's answer, or raise `ConversationRefused`.

        If the episode ends here, this never returns. The agent then has no error to react to, and
        `supervise` stops it.
        """
        prompt = self._transcript.note_request(request)
        if self._max_tokens is not None and self._tokens >= self._max_tokens:
            detail = f"The model used up its {self._max_tokens} tokens."
            await self._end(AgentAnswer("", "out_of_tokens", detail))

        try:
            response = await self._ask(request)
        except OutOfTime:
            await self._end(AgentAnswer.timed_out(self._session.time_limit))
        except YardError as error:
            await self._end(error)

        message = response.answer.message
        self._transcript.note_answer(request, prompt, message)
        self._log.service_refusal = ""
        self._tokens += (message.input_tokens or 0) + (message.output_tokens or 0)
        if self._max_tokens is not None and message.input_tokens is None:
            await self._end(
                PermanentError("The model service counts no tokens, so --max-tokens can't be kept.")
            )
        return response

    async def answer(self, method: str, target: str, headers: Headers, body: bytes) -> WholeResponse:
        """Answer an agent's HTTP request, as the `Relay` on its route."""
        path, _, query = target.partition("?")
        if method != "POST" or path not in self._endpoints:
            return _error(404, f"mcpyard's relay forwards only POST {' and '.join(self._endpoints)}.")

        self._requests += 1
        self._sent_bytes += len(body)
        if self._requests > MAX_REQUESTS or self._sent_bytes > MAX_SENT_BYTES:
            await self._end(
                AgentAnswer("", "flooded", "The agent was stopped for asking its model too much.")
            )

        try:
            request = ModelRequest.relayed(self._endpoints[path], body, headers, query)
        except ReachesOut as error:
            why = "The service may not search, run code or fetch anything for an agent in a sandbox."
            return _error(400, f"mcpyard's relay refuses {error}. {why}")
        except ValueError as error:
            return _error(400, f"mcpyard's relay can't read this request: {error}")

        try:
            response = await self.complete(request)
        except ConversationRefused as refusal:  # The agent may know what to do, such as to shorten it.
            return refusal.http or _error(502, str(refusal))
        if request.hides_usage:
            return without_usage_chunk(response.http)
        return response.http

    async def _ask(self, request: ModelRequest) -> ModelResponse:
        """Ask the session, unless it has already found that the service refuses these very bytes."""
        digest = hashlib.sha256(request.body).digest()
        if digest not in self._refused:
            try:
                return await self._session.complete(request)
            except ConversationRefused as refusal:
                self._refused[digest] = refusal

        self._log.service_refusal = str(self._refused[digest])
        if len(self._refused) >= MAX_REFUSALS:
            await self._end(refused_answer(self._log.service_refusal))
        raise self._refused[digest]

    async def _end(self, outcome: AgentAnswer | YardError) -> NoReturn:
        """End the episode, and wait to be cancelled."""
        self._outcome = self._outcome or outcome
        self._is_over.set()
        await asyncio.Event().wait()
        raise AssertionError("unreachable")

    async def _until_over(self) -> AgentAnswer:
        await self._is_over.wait()
        if isinstance(self._outcome, YardError):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome

    async def _run_out_of_time(self) -> AgentAnswer:
        await self._session.run_out()
        return AgentAnswer.timed_out(self._session.time_limit)


async def open_relay(episode: OpenEpisode, address: ServiceAddress, max_tokens: int | None) -> ModelRelay:
    """Return an episode's relay to a service, which its route now serves too."""
    relay = ModelRelay(episode, address, await model_service(episode.run, address), max_tokens)
    episode.offer_relay(relay)
    return relay


def refused_answer(words: str) -> AgentAnswer:
    """Return the ending of an agent whose conversation the service refuses."""
    return AgentAnswer("", "crashed", f"The model service works, but refuses this conversation. {words}")


def _error(status: int, text: str) -> WholeResponse:
    """Return an error of our own, in a shape that both providers' clients read."""
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": text}}
    return WholeResponse(status, "application/json", json.dumps(body).encode())
