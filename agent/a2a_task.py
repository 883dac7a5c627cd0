"""The client's side of an A2A conversation: send a message, follow the work, and see that it has stopped."""

import asyncio
from typing import Any

import httpx2
from pydantic_core import from_json

from mcpyard import jsonrpc
from mcpyard.agent.a2a_versions import A2aInterface
from mcpyard.answers import LABEL
from mcpyard.errors import PermanentError, YardError
from mcpyard.interfaces import AgentAnswer, OpenEpisode

MAX_ANSWER_BYTES = 8 * 2**20

BAD_ANSWER = (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError)
"""What reading the answer of someone else's agent can raise."""

_TASK_NOT_FOUND = -32001
_BUSY_STATES = ("submitted", "working")
_BROKEN_STATES = ("failed", "auth-required")
"""The states in which the agent couldn't work. In "rejected" it chose not to."""


class _TaskNotFound(ValueError):
    """The agent no longer knows the task."""


class A2aConversation:
    """A `Conversation` with an A2A agent. All of its messages share one A2A context."""

    def __init__(self, http: httpx2.AsyncClient, interface: A2aInterface, episode: OpenEpisode) -> None:
        self.may_still_be_working = False
        """Whether the connection broke while it worked, before it had given us a task to ask about."""
        self._http = http
        self._http.headers["A2A-Version"] = interface.version.number
        self._interface = interface
        self._version = interface.version
        self._episode = episode
        self._has_taken_prompt = False
        self._sending: asyncio.Task[Any] | None = None
        self._context: str | None = None
        self._running_task: str | None = None
        self._waiting_task: Any = None
        """The task that has asked for input, as it was then. The next message continues it."""

    async def reply(self, message: str) -> AgentAnswer:
        return await self._episode.supervise(self._converse(message), self._episode.time_limit)

    async def cancel(self) -> None:
        """Return once the agent's work is seen to be over. It may refuse to cancel, and end by itself."""
        if self._sending is not None:
            if self._running_task is not None:
                self._sending.cancel()  # We know the task, so we need not wait to be told of it.
            await asyncio.gather(self._sending, return_exceptions=True)

        method = self._version.cancel
        while self._running_task is not None:
            try:
                await self._follow(await self._rpc(method, id=self._running_task))
                return
            except (httpx2.ConnectError, _TaskNotFound):
                return
            except BAD_ANSWER:
                method = self._version.get
                await asyncio.sleep(0.25)

    async def _converse(self, text: str) -> AgentAnswer:
        self._sending = asyncio.create_task(self._send(text))
        try:
            # Shielded, because an agent that answers only when it is done has no other way to say so.
            answer = await asyncio.shield(self._sending)
            if not _is_task(answer):
                self._running_task = None
                return AgentAnswer(_text_of(answer, "\n"))
            return self._conclude(await self._follow(answer))
        except BAD_ANSWER as error:
            if self._running_task is None:
                if not self._has_taken_prompt and not self._episode.calls:
                    raise YardError(f"The A2A agent did not take the prompt: {error!r:.300}") from error
                self.may_still_be_working = _is_broken_connection(error)
            return AgentAnswer("", "crashed", f"The agent stopped answering properly: {error!r:.300}")

    async def _send(self, text: str) -> Any:
        """Send a message, and return the task or the message that the agent answers with."""
        ids = {}
        if self._context:
            ids["contextId"] = self._context
        if self._waiting_task is not None:
            self._running_task = self._waiting_task["id"]
            ids["taskId"] = self._waiting_task["id"]

        # An answer that came at once could show a continued task still in its old state.
        params = self._version.send_params(text, ids, wait="taskId" in ids)
        answer = self._version.unwrap(await self._rpc(self._version.send, **params))
        self._context = answer.get("contextId") or self._context
        if _is_task(answer) and self._version.state(answer) in _BUSY_STATES:
            self._running_task = answer["id"]
        self._has_taken_prompt = True
        return answer

    async def _follow(self, task: Any) -> Any:
        """Poll a task until it has ended or waits for us, and return it."""
        pause = 0.02
        while self._version.state(task) in _BUSY_STATES:
            pause = min(pause * 1.5, 1)
            await asyncio.sleep(pause)
            task = await self._rpc(self._version.get, id=self._running_task)
        self._running_task = None
        return task

    def _conclude(self, task: Any) -> AgentAnswer:
        """Return the answer in a task whose work has stopped, or raise `PermanentError`."""
        texts = _texts_in(task, earlier=self._waiting_task or {})
        if self._episode.task.answer is not None:
            # A status such as "Done." must not hide the answer in an artifact.
            texts = [text for text in texts if LABEL.search(text)] or texts
        text = next(iter(texts), "")

        state = self._version.state(task)
        self._waiting_task = None
        if state == "input-required":
            self._waiting_task = task
        if state in ("completed", "input-required"):
            return AgentAnswer(text)

        ending = f"The agent's task ended as {state:.50}."
        if state in _BROKEN_STATES and not self._episode.calls:
            blame = "It had made no tool call, so this is taken for a mistake in its set-up."
            raise PermanentError(f"{ending} {blame}\n{text:.500}".strip())
        return AgentAnswer("", "crashed", f"{ending} {text:.500}".strip())

    async def _rpc(self, method: str, **params: Any) -> Any:
        if self._interface.tenant:
            params["tenant"] = self._interface.tenant
        request = jsonrpc.request(1, method, params)
        # No timeout, because some agents answer only when they are done.
        answer = await fetch_json(self._http, self._interface.url, request, timeout=None)
        error = answer.get("error")
        if not error:
            return answer["result"]
        if error.get("code") == _TASK_NOT_FOUND:
            raise _TaskNotFound(f"{method}: {error}")
        raise ValueError(f"{method}: {error}")


async def fetch_json(http: httpx2.AsyncClient, url: str, body: Any = None, *, timeout: float | None) -> Any:
    """POST a body, or GET if there is none, and return the JSON answer. Its size is limited."""
    method = "POST" if body else "GET"
    data = bytearray()
    async with http.stream(method, url, json=body, timeout=timeout) as response:
        async for piece in response.raise_for_status().aiter_bytes():
            data += piece
            if len(data) > MAX_ANSWER_BYTES:
                raise ValueError(f"an answer of more than {MAX_ANSWER_BYTES >> 20} MiB")
    return from_json(data) if data else None


def _is_broken_connection(error: Exception) -> bool:
    """Return whether the way to the agent broke, as opposed to the agent itself giving a bad answer."""
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.status_code > 501  # These come from a proxy.
    return isinstance(error, httpx2.TransportError)


def _is_task(answer: Any) -> bool:
    """Return whether an answer is a task. Otherwise it is a message."""
    return "parts" not in answer


def _texts_in(task: Any, earlier: Any) -> list[str]:
    """Return the texts that could be the reply: a task's status, then its new artifacts from the last."""
    texts = [_text_of(task["status"].get("message") or {}, "\n")]
    old_artifacts = earlier.get("artifacts") or []
    for artifact in reversed(task.get("artifacts") or []):
        if artifact not in old_artifacts:
            texts.append(_text_of(artifact, ""))  # Each chunk of a streamed artifact is a part.
    return [text for text in texts if text]


def _text_of(holder: Any, separator: str) -> str:
    """Return the text parts of a message or an artifact, joined."""
    texts = [str(part["text"]) for part in holder.get("parts", ()) if "text" in part]
    return separator.join(texts).strip()
