"""A model as the agent. Its loop runs in a sandbox, and the key and the way to the service stay out here."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from mcpyard.agent.model_options import DEFAULT_TURNS, ModelOptions
from mcpyard.agent.model_prompt import INSTRUCTIONS, with_array_items, without_images
from mcpyard.agent.worker_client import AgentWorker, agent_worker
from mcpyard.calls import MAX_KEPT_BYTES
from mcpyard.errors import YardError
from mcpyard.gateway.relay.model import ServiceModel
from mcpyard.gateway.relay.relay import ModelRelay, open_relay, refused_answer
from mcpyard.gateway.relay.service import model_service
from mcpyard.gateway.relay.session import ConversationRefused
from mcpyard.grants import NO_GRANTS
from mcpyard.interfaces import AgentAnswer, Conversation, OpenEpisode, RunContext
from mcpyard.task import Task


class ModelAgent:
    """A tool-calling loop on a model's service."""

    trusted = True
    one_at_a_time = False
    grants = NO_GRANTS

    def __init__(self, name: str, options: ModelOptions) -> None:
        self.name = f"model:{name}"
        self._model = ServiceModel.named(name, "--agent model:", options.api, options.request_fields)
        self._options = options

    def identity(self) -> dict[str, Any]:
        identity = self._model.identity()
        identity["--max-turns"] = self._options.max_turns or DEFAULT_TURNS
        if self._options.max_tokens is not None:
            identity["--max-tokens"] = self._options.max_tokens
        if self._options.system_prompt is not None:
            identity["--system-prompt"] = self._options.system_prompt
        return identity

    async def prepare(self, run: RunContext, tasks: Sequence[Task]) -> None:
        await model_service(run, self._model.address)
        with suppress(YardError):  # Each episode will report it.
            await agent_worker(run)

    @asynccontextmanager
    async def start(self, episode: OpenEpisode) -> AsyncIterator[Conversation]:
        worker = await agent_worker(episode.run)
        episode.record_agent_sandbox(worker.sandbox)
        relay = await open_relay(episode, self._model.address, self._options.max_tokens)
        yield ModelConversation(worker, relay, episode, self._model, self._options)


class ModelConversation:
    """Answers the requests of one episode's loop through the relay, which records them."""

    def __init__(
        self,
        worker: AgentWorker,
        relay: ModelRelay,
        episode: OpenEpisode,
        model: ServiceModel,
        options: ModelOptions,
    ) -> None:
        self._worker = worker
        self._relay = relay
        self._episode = episode
        self._model = model
        self._log = episode.model_log
        self._max_turns = options.max_turns or DEFAULT_TURNS
        self._time_limit = episode.time_limit
        self._instructions = INSTRUCTIONS if options.system_prompt is None else options.system_prompt
        self._history: list[Any] = []
        self._calls_seen = 0
        self._takes_images = True

    async def reply(self, message: str) -> AgentAnswer:
        try:
            with self._episode.clock.paused():  # The loop is ours, and takes none of the model's time.
                return await self._relay.supervise(self._run_loop(message), self._time_limit)
        except ConversationRefused as refusal:
            return refused_answer(str(refusal))

    async def _run_loop(self, message: str) -> AgentAnswer:
        async with self._worker.connection() as loop:
            url = self._worker.url(self._episode)
            loop.send(
                op="converse", instructions=self._instructions, history=self._history, prompt=message, url=url
            )
            while True:
                match await loop.receive():
                    case {"op": "complete"} if len(self._log.messages) == self._max_turns:
                        detail = f"The model used up its {self._max_turns} turns."
                        return AgentAnswer("", "out_of_turns", detail)
                    case {"op": "complete", "messages": messages, "tools": tools}:
                        answer = await self._complete(messages, tools)
                        self._history = [*messages, answer]  # The next reply goes on from here.
                        loop.send(message=answer)
                    case {"op": "tool_answered", "answer": text}:
                        self._record_tool_answer(text)
                        loop.send()
                    case {"op": "replied"}:
                        return self._final_answer()
                    case {"op": "failed", "reason": reason}:
                        raise YardError(f"The model agent can't use the environment: {reason}.")

    async def _complete(self, messages: list[Any], tools: list[Any]) -> dict[str, Any]:
        """Return the model's answer for its history. Once the service refuses images, they are left out."""
        plain_messages = without_images(messages)
        if self._takes_images and plain_messages != messages:
            try:
                return await self._ask(messages, tools)
            except ConversationRefused:
                self._takes_images = False
        return await self._ask(plain_messages, tools)

    async def _ask(self, messages: list[Any], tools: list[Any]) -> dict[str, Any]:
        request = self._model.request(messages, [with_array_items(tool) for tool in tools])
        response = await self._relay.complete(request)
        return response.answer.for_history()

    def _record_tool_answer(self, text: str) -> None:
        """Note what the model was told about its next unanswered request, and which call that became."""
        request = next(each for each in self._log.messages[-1].requests if each.answer is None)
        request.answer = text[:MAX_KEPT_BYTES]
        calls = len(self._episode.calls)
        if calls > self._calls_seen:  # A malformed request never reaches the gateway.
            request.call = calls
        self._calls_seen = calls

    def _final_answer(self) -> AgentAnswer:
        last = self._log.messages[-1]
        if last.cut_short:
            return AgentAnswer(
                last.text.strip(), detail="The model's last answer ran into its limit on tokens."
            )
        return AgentAnswer(last.text.strip())
