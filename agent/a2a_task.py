"""The client's side of one A2A task: send a message, follow the work, and see that it has stopped."""

import asyncio
import uuid
from contextlib import suppress
from typing import Any

import httpx2
from pydantic_core import from_json

from mcpyard import jsonrpc
from mcpyard.errors import YardError
from mcpyard.interfaces import AgentAnswer, OpenEpisode

MAX_ANSWER_BYTES = 8 * 2**20

BAD_ANSWER = (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError)
"""What reading the answer of someone else's agent can raise."""

_TASK_NOT_FOUND = -32001
_BUSY_STATES = ("submitted", "working")


class _TaskNotFound(ValueError):
    """The agent no longer knows the task."""


class A2aConversation:
    """A `Conversation` with an A2A agent."""

    def __init__(self, http: httpx2.AsyncClient, url: str, episode: OpenEpisode) -> None:
        self.may_still_be_working = False
        """Whether the connection broke while it worked, before it had given us a task to ask about."""
        self._http = http
        self._url = url
        self._episode = episode
        self._sending: asyncio.Task[Any] | None = None
        self._running_task: str | None = None

    async def reply(self, message: str) -> AgentAnswer:
        return await self._episode.supervise(self._converse(message), self._episode.task.limits.seconds)

    async def cancel(self) -> None:
        """Return once the agent's work is seen to be over. It may refuse to cancel, and end by itself."""
        if self._sending is not None:
            with suppress(*BAD_ANSWER):
                await self._sending

        method = "tasks/cancel"
        while self._running_task is not None:
            try:
                await self._follow(await self._rpc(method, id=self._running_task))
                return
            except (httpx2.ConnectError, _TaskNotFound):
                return
            except BAD_ANSWER:
                method = "tasks/get"
                await asyncio.sleep(0.25)

    async def _converse(self, text: str) -> AgentAnswer:
        self._sending = asyncio.create_task(self._send(text))
        try:
            # Shielded, because an agent that answers only when it is done has no other way to say so.
            return await self._follow(await asyncio.shield(self._sending))
        except BAD_ANSWER as error:
            if self._running_task is None:
                if not self._episode.calls:
                    raise YardError(f"The A2A agent did not take the prompt: {error!r:.300}") from error
                self.may_still_be_working = _is_broken_connection(error)
            return AgentAnswer("", "crashed", f"The agent stopped answering properly: {error!r:.300}")

    async def _send(self, text: str) -> Any:
        parts = [{"kind": "text", "text": text}]
        message = {"kind": "message", "role": "user", "messageId": str(uuid.uuid4()), "parts": parts}
        answer = await self._rpc("message/send", message=message, configuration={"blocking": False})
        if answer.get("kind") != "message" and answer["status"]["state"] in _BUSY_STATES:
            self._running_task = answer["id"]
        return answer

    async def _follow(self, answer: Any) -> AgentAnswer:
        """Poll a task until it ends, and return its last text."""
        if answer.get("kind") == "message":
            return AgentAnswer(_last_text([answer]))

        pause = 0.02
        while answer["status"]["state"] in _BUSY_STATES:
            pause = min(pause * 1.5, 1)
            await asyncio.sleep(pause)
            answer = await self._rpc("tasks/get", id=self._running_task)
        self._running_task = None

        state = answer["status"]["state"]
        artifacts = answer.get("artifacts") or []
        text = _last_text([*artifacts, answer["status"].get("message") or {}])
        if state in ("completed", "input-required"):
            return AgentAnswer(text)
        return AgentAnswer("", "crashed", f"The agent's task ended as {state!s:.50}. {text:.500}".strip())

    async def _rpc(self, method: str, **params: Any) -> Any:
        # No timeout, because some agents answer only when they are done.
        answer = await fetch_json(self._http, self._url, jsonrpc.request(1, method, params), timeout=None)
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


def _last_text(holders: list[Any]) -> str:
    """Return the last text part of some messages or artifacts."""
    last = ""
    for holder in holders:
        for part in holder.get("parts", ()):
            if "text" in part:
                last = str(part["text"])
    return last.strip()
