"""A model as the agent. Its loop runs in a sandbox, and the key and the way to the service stay out here."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from mcpyard.agent.model_service import ModelService
from mcpyard.agent.model_session import ConversationRefused, ModelSession, OutOfTime
from mcpyard.agent.model_turns import ServiceTurns
from mcpyard.agent.worker_client import AgentWorker, agent_worker
from mcpyard.calls import MAX_KEPT_BYTES
from mcpyard.errors import InputError, Problem, YardError
from mcpyard.grants import NO_GRANTS
from mcpyard.interfaces import AgentAnswer, Conversation, Model, OpenEpisode, RunContext
from mcpyard.task import Task

KEY_VARIABLE = "OPENAI_API_KEY"


class ModelAgent:
    """A tool-calling loop on an OpenAI-compatible endpoint."""

    trusted = True
    one_at_a_time = False
    grants = NO_GRANTS

    def __init__(
        self, model: str, url: str, max_turns: int, max_seconds: float | None, request_fields: dict[str, Any]
    ) -> None:
        self.name = f"model:{model}"
        self._model = model
        self._url = url
        self._max_turns = max_turns
        self._max_seconds = max_seconds
        self._request_fields = request_fields

    def identity(self) -> dict[str, Any]:
        return {
            "OPENAI_BASE_URL": self._url,
            "--max-turns": self._max_turns,
            "--max-seconds": self._max_seconds,
            "--model-option": self._request_fields,
        }

    async def prepare(self, run: RunContext, tasks: Sequence[Task]) -> None:
        await self._service(run)
        with suppress(YardError):  # Each episode will report it.
            await agent_worker(run)

    @asynccontextmanager
    async def start(self, episode: OpenEpisode) -> AsyncIterator[Conversation]:
        worker = await agent_worker(episode.run)
        episode.record_agent_sandbox(worker.sandbox)
        model, turns = await self._service(episode.run)
        time_limit = self._max_seconds or episode.task.limits.seconds
        session = ModelSession(model, turns, episode.clock, time_limit)
        yield ModelConversation(worker, session, episode, self._max_turns)

    async def _service(self, run: RunContext) -> tuple[Model, ServiceTurns]:
        """Return the run's client for the service, with this machine's key, and the turns on it."""

        async def connect() -> tuple[Model, ServiceTurns]:
            key = os.environ.get(KEY_VARIABLE, "").strip()
            if not (key.isascii() and key.isprintable()):
                what = f"{KEY_VARIABLE} holds a character that no key has."
                raise InputError(Problem(what, "Copy it again."))
            run.sandboxes.mask.add({KEY_VARIABLE: key})
            return ModelService(self._url, key, self._model, self._request_fields), ServiceTurns()

        return await run.shared(self, connect)


class ModelConversation:
    """Answers the requests of one episode's loop, and records what passes."""

    def __init__(
        self, worker: AgentWorker, session: ModelSession, episode: OpenEpisode, max_turns: int
    ) -> None:
        self._worker = worker
        self._session = session
        self._episode = episode
        self._log = episode.model_log
        self._max_turns = max_turns
        self._calls_seen = 0

    async def reply(self, message: str) -> AgentAnswer:
        try:
            # The loop is ours and takes none of the model's time. The session keeps the time limit.
            with self._episode.clock.paused():
                return await self._episode.supervise(self._run_loop(message))
        except OutOfTime:
            return AgentAnswer.timed_out(self._session.time_limit)
        except ConversationRefused as refusal:
            self._log.service_refusal = str(refusal)
            return AgentAnswer(
                "", "crashed", f"The model service works, but refuses this conversation. {refusal}"
            )

    async def _run_loop(self, message: str) -> AgentAnswer:
        async with self._worker.connection() as loop:
            loop.send(op="converse", prompt=message, url=self._worker.url(self._episode))
            while True:
                match await loop.receive():
                    case {"op": "complete"} if len(self._log.messages) == self._max_turns:
                        detail = f"The model used up its {self._max_turns} turns."
                        return AgentAnswer("", "out_of_turns", detail)
                    case {"op": "complete", "messages": messages, "tools": tools}:
                        loop.send(message=await self._complete(messages, tools))
                    case {"op": "tool_answered", "answer": text}:
                        self._record_tool_answer(text)
                        loop.send()
                    case {"op": "replied", "reply": reply}:
                        return self._final_answer(reply)
                    case {"op": "failed", "reason": reason}:
                        raise YardError(f"The model agent can't use the environment: {reason}.")

    async def _complete(self, messages: list[Any], tools: list[Any]) -> dict[str, Any]:
        self._log.instructions = messages[0]["content"]
        message, for_history = await self._session.complete(messages, tools)
        self._log.messages.append(message)
        return for_history

    def _record_tool_answer(self, text: str) -> None:
        """Note what the model was told about its next unanswered request, and which call that became."""
        request = next(each for each in self._log.messages[-1].requests if each.answer is None)
        request.answer = text[:MAX_KEPT_BYTES]
        calls = len(self._episode.calls)
        if calls > self._calls_seen:  # A malformed request never reaches the gateway.
            request.call = calls
        self._calls_seen = calls

    def _final_answer(self, reply: str) -> AgentAnswer:
        if self._log.messages[-1].cut_short:
            return AgentAnswer(reply.strip(), detail="The model's last answer ran into its limit on tokens.")
        return AgentAnswer(reply.strip())
