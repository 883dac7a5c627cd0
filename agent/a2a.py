"""Someone else's A2A 0.3 agent, which is given its MCP server as AgentEnv does it. It is in no sandbox.

Such an agent can add an MCP URL but never drop one. So it gets one standing URL, which leads to the current
episode, and episodes take turns.
"""

import asyncio
import re
import secrets
import uuid
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx2
from pydantic_core import from_json

from mcpyard.errors import InputError, PermanentError, YardError
from mcpyard.interfaces import AgentAnswer, Conversation, OpenEpisode, RunContext
from mcpyard.task import Task
from mcpyard.waiting import Countdown, within

MCP_CONFIG = "urn:agentenv:mcp-config/v1"
SERVER_NAME = "mcpyard"
ANSWER_SECONDS = 30.0
STOP_SECONDS = 30.0
MAX_ANSWER_BYTES = 8 * 2**20

_STANDING_URL = re.compile(r"http://127\.0\.0\.1:([0-9]{1,5})(/standing-[0-9a-f]{32}/mcp)")
_TASK_NOT_FOUND = -32001
_BUSY = ("submitted", "working")
_GARBLED = (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError)


class A2aAgent:
    trusted = True  # None of its code runs here.
    one_at_a_time = True

    def __init__(self, url: str) -> None:
        self.name = f"a2a:{url}"
        self._url = url.rstrip("/")
        self._port, self._path = 0, f"/standing-{secrets.token_hex(16)}/mcp"
        self._one_at_a_time = asyncio.Lock()
        self._is_astray = False

    def identity(self, hidden: Collection[Path]) -> dict[str, Any]:
        return {}

    async def prepare(self, run: RunContext, tasks: Sequence[Task]) -> None:
        pass

    @asynccontextmanager
    async def start(self, episode: OpenEpisode) -> AsyncIterator[Conversation]:
        async with self._one_at_a_time, AsyncExitStack() as stack:
            if self._is_astray:
                raise PermanentError(
                    "The A2A agent was not seen to stop after an earlier episode, and could write into "
                    "this one. Restart it, and go on with --resume --retry-errors."
                )
            http = await stack.enter_async_context(
                httpx2.AsyncClient(timeout=ANSWER_SECONDS, trust_env=False)
            )
            try:
                rpc_url, config_url = await self._endpoints(http)
                job = _Job(http, rpc_url, episode)
                stack.push_async_callback(self._stop, job)  # It runs once the way to the episode is closed.
                known = await self._adopt_standing_url(http, config_url)
                self._port = await stack.enter_async_context(episode.also_at(self._port, self._path))
                if not known:
                    server = {"name": SERVER_NAME, "url": f"http://127.0.0.1:{self._port}{self._path}"}
                    await _ask(http, config_url, server)
            except InputError:
                fix = "Is another run using it? If not, restart it."
                raise YardError(f"The A2A agent expects port {self._port}, which is taken. {fix}") from None
            except _GARBLED as error:
                raise YardError(f"The A2A agent at {self._url} can't be set up: {error!r:.300}") from error
            yield job

    async def _stop(self, job: "_Job") -> None:
        """Wait for it to stop, or its last calls would reach the next episode."""
        is_interrupted = (task := asyncio.current_task()) and task.cancelling()
        try:
            await within(2 if is_interrupted else STOP_SECONDS, job.cancel())
            self._is_astray = job.is_out_of_sight
        except TimeoutError:
            self._is_astray = True

    async def _endpoints(self, http: httpx2.AsyncClient) -> tuple[str, str]:
        """Only paths are taken from the card, so that we talk to no host but the one that the user named."""
        for base in (self._url, urljoin(self._url, "/").rstrip("/")):
            for name in ("agent-card", "agent"):
                with suppress(httpx2.HTTPStatusError):
                    card = await _ask(http, f"{base}/.well-known/{name}.json")
                    for extension in card["capabilities"].get("extensions") or ():
                        if extension["uri"] == MCP_CONFIG:
                            config = (extension.get("params") or {}).get("endpoint", "/ext/mcp-config")
                            return _on(base, card["url"]), _on(base, config)
                    raise PermanentError(
                        f"The A2A agent's card doesn't offer {MCP_CONFIG}, to give it tools by."
                    )
        raise PermanentError(f"There is no Agent Card at {self._url}/.well-known/agent-card.json.")

    async def _adopt_standing_url(self, http: httpx2.AsyncClient, config_url: str) -> bool:
        """Take up the URL that it has from an earlier episode or run, if it says that it has one."""
        with suppress(*_GARBLED):
            listed = (await _ask(http, config_url))["mcp_servers"][SERVER_NAME]["url"]
            if match := _STANDING_URL.fullmatch(listed):
                self._port, self._path = int(match[1]), match[2]
                return True
        return False


class _Forgotten(ValueError):
    """The agent no longer knows the task."""


class _Job:
    """What A2A calls a task."""

    def __init__(self, http: httpx2.AsyncClient, url: str, episode: OpenEpisode) -> None:
        self._http, self._url, self._episode = http, url, episode
        self._sending: asyncio.Task[Any] | None = None
        self._running: str | None = None
        self.is_out_of_sight = False
        """It was at work when the way to it broke, before it had given us a task to ask about."""

    async def reply(self, message: str) -> AgentAnswer:
        return await self._episode.supervise(self._run(message), Countdown(self._episode.task.limits.seconds))

    async def _run(self, prompt: str) -> AgentAnswer:
        parts = [{"kind": "text", "text": prompt}]
        message = {"kind": "message", "role": "user", "messageId": str(uuid.uuid4()), "parts": parts}
        self._sending = asyncio.create_task(self._send(message))
        try:
            # Shielded, because an agent that answers only when it is done has no other way to say so.
            return await self._follow(await asyncio.shield(self._sending))
        except _GARBLED as error:
            if not self._running and not self._episode.calls:
                raise YardError(f"The A2A agent did not take the prompt: {error!r:.300}") from error
            is_a_proxys = isinstance(error, httpx2.HTTPStatusError) and error.response.status_code > 501
            self.is_out_of_sight = not self._running and (
                is_a_proxys or isinstance(error, httpx2.TransportError)
            )
            return AgentAnswer("", "crashed", f"The agent stopped answering properly: {error!r:.300}")

    async def _send(self, message: dict[str, Any]) -> Any:
        answer = await self._rpc("message/send", message=message, configuration={"blocking": False})
        if answer.get("kind") != "message" and answer["status"]["state"] in _BUSY:
            self._running = answer["id"]
        return answer

    async def cancel(self) -> None:
        """Return only once its work is seen to be over. It may refuse to cancel, and end by itself."""
        if self._sending:
            with suppress(*_GARBLED):
                await self._sending
        method = "tasks/cancel"
        while self._running:
            try:
                await self._follow(await self._rpc(method, id=self._running))
                return
            except (httpx2.ConnectError, _Forgotten):
                return
            except _GARBLED:
                method = "tasks/get"
                await asyncio.sleep(0.25)

    async def _follow(self, answer: Any) -> AgentAnswer:
        if answer.get("kind") == "message":
            return AgentAnswer(_last_text([answer]))
        pause = 0.02
        while (state := answer["status"]["state"]) in _BUSY:
            await asyncio.sleep(pause := min(pause * 1.5, 1))
            answer = await self._rpc("tasks/get", id=self._running)
        self._running = None
        text = _last_text([*(answer.get("artifacts") or ()), answer["status"].get("message") or {}])
        if state in ("completed", "input-required"):
            return AgentAnswer(text)
        return AgentAnswer("", "crashed", f"The agent's task ended as {state!s:.50}. {text:.500}".strip())

    async def _rpc(self, method: str, **params: Any) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        answer = await _ask(self._http, self._url, request)
        if answer.get("error"):
            kind = _Forgotten if answer["error"].get("code") == _TASK_NOT_FOUND else ValueError
            raise kind(f"{method}: {answer['error']}")
        return answer["result"]


async def _ask(http: httpx2.AsyncClient, url: str, body: Any = None) -> Any:
    # Reading has no time limit of its own while the agent works: some answer only when they are done.
    patience = None if body and "jsonrpc" in body else ANSWER_SECONDS
    async with http.stream("POST" if body else "GET", url, json=body, timeout=patience) as response:
        data = bytearray()
        async for piece in response.raise_for_status().aiter_bytes():
            data += piece
            if len(data) > MAX_ANSWER_BYTES:
                raise ValueError(f"an answer of more than {MAX_ANSWER_BYTES >> 20} MiB")
    return from_json(data) if data else None


def _on(base: str, url: str) -> str:
    return urlsplit(base)._replace(path=urlsplit(url).path).geturl()


def _last_text(holders: list[Any]) -> str:
    texts = [part["text"] for holder in holders for part in holder.get("parts", ()) if "text" in part]
    return str(texts[-1]).strip() if texts else ""
