"""Someone else's A2A agent, which is given its MCP server as AgentEnv does it. It is in no sandbox.

Such an agent can add an MCP URL but never drop one. So it gets one standing URL, which leads to the current
episode, and episodes take turns.
"""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx2

from mcpyard.agent.a2a_card import MCP_CONFIG_EXTENSION
from mcpyard.agent.a2a_task import BAD_ANSWER, A2aConversation, fetch_json
from mcpyard.agent.a2a_versions import A2aInterface, choose_interface
from mcpyard.errors import InputError, PermanentError, YardError
from mcpyard.grants import NO_GRANTS
from mcpyard.interfaces import Conversation, OpenEpisode, RunContext
from mcpyard.task import Task
from mcpyard.waiting import within

SERVER_NAME = "mcpyard"
SETUP_SECONDS = 30.0
STOP_SECONDS = 30.0
STOP_SECONDS_IF_INTERRUPTED = 2.0

_STANDING_URL = re.compile(r"http://127\.0\.0\.1:([0-9]{1,5})(/standing-[0-9a-f]{32}/mcp)")


class A2aAgent:
    """The agent at a URL. It has `stop_seconds` to stop once its episode has ended."""

    trusted = True  # None of its code runs here.
    one_at_a_time = True
    grants = NO_GRANTS

    def __init__(self, url: str, stop_seconds: float = STOP_SECONDS) -> None:
        self.name = f"a2a:{url}"
        self._url = url.rstrip("/")
        self._stop_seconds = stop_seconds
        self._standing_port = 0
        self._standing_path = f"/standing-{secrets.token_hex(16)}/mcp"
        self._turn = asyncio.Lock()
        self._may_still_be_working = False

    def identity(self) -> dict[str, Any]:
        return {}

    async def prepare(self, run: RunContext, tasks: Sequence[Task]) -> None:
        pass

    @asynccontextmanager
    async def start(self, episode: OpenEpisode) -> AsyncIterator[Conversation]:
        async with self._turn, AsyncExitStack() as stack:
            if self._may_still_be_working:
                raise PermanentError(
                    "The A2A agent was not seen to stop after an earlier episode, and could write into "
                    "this one. Restart it, and go on with --resume --retry-errors."
                )
            try:
                conversation = await self._set_up(episode, stack)
            except InputError:
                what = f"The A2A agent expects port {self._standing_port}, which is taken."
                raise YardError(f"{what} Is another run using it? If not, restart it.") from None
            except BAD_ANSWER as error:
                raise YardError(f"The A2A agent at {self._url} can't be set up: {error!r:.300}") from error
            yield conversation

    async def _set_up(self, episode: OpenEpisode, stack: AsyncExitStack) -> A2aConversation:
        """Route the agent's one fixed MCP URL to this episode, and register that URL if need be."""
        http = await stack.enter_async_context(httpx2.AsyncClient(trust_env=False))
        interface, config_url = await self._endpoints(http)
        conversation = A2aConversation(http, interface, episode)
        stack.push_async_callback(self._stop, conversation)  # It runs once the standing URL is closed.

        has_url = await self._adopt_standing_url(http, config_url)
        standing = episode.also_at(self._standing_port, self._standing_path)
        self._standing_port = await stack.enter_async_context(standing)
        if not has_url:
            url = f"http://127.0.0.1:{self._standing_port}{self._standing_path}"
            await fetch_json(http, config_url, {"name": SERVER_NAME, "url": url}, timeout=SETUP_SECONDS)
        return conversation

    async def _stop(self, conversation: A2aConversation) -> None:
        """Wait for the agent to stop, or its last calls would reach the next episode."""
        task = asyncio.current_task()
        is_interrupted = task is not None and task.cancelling()
        seconds = STOP_SECONDS_IF_INTERRUPTED if is_interrupted else self._stop_seconds
        try:
            await within(seconds, conversation.cancel())
            self._may_still_be_working = conversation.may_still_be_working
        except TimeoutError:
            self._may_still_be_working = True

    async def _endpoints(self, http: httpx2.AsyncClient) -> tuple[A2aInterface, str]:
        """Return the interface for JSON-RPC, and the URL for adding an MCP server.

        Only paths are taken from the card, so that we talk to no host but the one that the user named.
        """
        base, card = await self._find_card(http)
        interface = choose_interface(card)
        interface = replace(interface, url=_on_host_of(base, interface.url))
        for extension in card["capabilities"].get("extensions") or ():
            if extension["uri"] == MCP_CONFIG_EXTENSION:
                params = extension.get("params") or {}
                config_path = params.get("endpoint", "/ext/mcp-config")
                return interface, _on_host_of(base, config_path)
        raise PermanentError(
            f"The A2A agent's card doesn't offer {MCP_CONFIG_EXTENSION}, to give it tools by."
        )

    async def _find_card(self, http: httpx2.AsyncClient) -> tuple[str, Any]:
        """Return the Agent Card and the URL that it lies under: the one given, or the root of its host."""
        for base in (self._url, urljoin(self._url, "/").rstrip("/")):
            for name in ("agent-card", "agent"):
                with suppress(httpx2.HTTPStatusError):
                    return base, await fetch_json(
                        http, f"{base}/.well-known/{name}.json", timeout=SETUP_SECONDS
                    )
        raise PermanentError(f"There is no Agent Card at {self._url}/.well-known/agent-card.json.")

    async def _adopt_standing_url(self, http: httpx2.AsyncClient, config_url: str) -> bool:
        """Reuse the MCP URL that an earlier episode or run registered. Return whether there is one."""
        with suppress(*BAD_ANSWER):
            config = await fetch_json(http, config_url, timeout=SETUP_SECONDS)
            match = _STANDING_URL.fullmatch(config["mcp_servers"][SERVER_NAME]["url"])
            if match:
                self._standing_port = int(match[1])
                self._standing_path = match[2]
                return True
        return False


def _on_host_of(base: str, url: str) -> str:
    """Return a URL with the path of `url`, on the host of `base`."""
    return urlsplit(base)._replace(path=urlsplit(url).path).geturl()
