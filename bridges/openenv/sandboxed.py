"""A trainer as the agent of an ordinary episode, with sandboxes and the gateway."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

from mcp import Client, MCPError
from mcp_types import TextContent

from mcpyard.agent.nop import Act, Turn
from mcpyard.bridges.connection import connected, list_tools, over_http
from mcpyard.bridges.openenv.rollouts import Notify, Outcome
from mcpyard.bridges.tables import ServerFault
from mcpyard.errors import YardError
from mcpyard.gateway.route import Route
from mcpyard.results import Result, Status
from mcpyard.runner.episode import run_episode
from mcpyard.runner.runtime import Runtime
from mcpyard.streams import Stream
from mcpyard.task import Task
from mcpyard.waiting import first

CALL_SECONDS = 50.0
"""OpenEnv's client gives an episode up after 60, so a call that never ends would let the agent void it."""


class SandboxedRollout:
    name = "openenv"
    trusted, timed = True, False

    instructions: str | None
    tools: list[dict[str, Any]]
    _client: Client
    _episode: asyncio.Task[Result]

    def __init__(self, task: Task, notify: Notify) -> None:
        self._task, self._tell, self._reply = task, notify, ""
        self._ready, self._ended = asyncio.Event(), asyncio.Event()

    @classmethod
    async def begin(
        cls, runtime: Runtime, task: Task, running: set[asyncio.Task[Result]], notify: Notify
    ) -> Self:
        rollout = cls(task, notify)
        running.add(episode := asyncio.create_task(run_episode(runtime, task, rollout)))
        episode.add_done_callback(running.discard)
        rollout._episode = episode
        if await first(ready=rollout._ready.wait(), failed=asyncio.shield(episode)) == "failed":
            raise YardError(" ".join(episode.result().reasons))
        return rollout

    async def prepare(self, runtime: Runtime) -> None:
        pass

    @asynccontextmanager
    async def started(self, runtime: Runtime, task: Task, route: Route, turn: Turn) -> AsyncIterator[Act]:
        serving: set[asyncio.Task[None]] = set()

        async def dial() -> Stream:
            near, far = socket.socketpair()
            reader, writer = await asyncio.open_connection(sock=far)
            serving.add(connection := asyncio.create_task(runtime.gateway.serve(reader, writer, route)))
            connection.add_done_callback(serving.discard)
            return await asyncio.open_connection(sock=near)

        async def act() -> None:
            try:
                async with connected(partial(over_http, dial, f"http://localhost{route.path}")) as client:
                    self._client, self.instructions = client, client.instructions
                    self.tools = list((await list_tools(client)).values())
                    self._ready.set()
                    await self._ended.wait()
            except (ServerFault, MCPError) as error:
                raise YardError(f"The environment can't be reached: {error}") from error
            turn.reply = self._reply

        yield act

    async def call(self, tool: str, arguments: dict[str, Any]) -> Outcome:
        try:
            result = await self._client.call_tool(tool, arguments, CALL_SECONDS)
        except (MCPError, RuntimeError, ValueError) as error:
            is_known = any(listed["name"] == tool for listed in self.tools)
            return Outcome(str(error), error="transport_error" if is_known else "tool_not_found")
        text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
        return Outcome(text, result.structured_content, "execution_error" if result.is_error else None)

    async def end(self, reply: str) -> tuple[Status, float | None]:
        self._reply = reply
        self._ended.set()
        result = await asyncio.shield(self._episode)
        if result.status == "error":
            self._tell(f"{self._task.name}: {' '.join(result.reasons)}")
        return result.status, result.score

    def close(self) -> None:
        self._episode.cancel()
