"""A verifiers taskset for the tasks of `mcpyard serve --openenv`. It imports nothing of mcpyard."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import httpx
import verifiers.v1 as vf
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, Tool

__all__ = ["McpyardEnv", "McpyardTaskset"]

Json = dict[str, Any]

INSTRUCTIONS = (
    "Do the user's task with the tools. When it is done, reply with a short answer and no tool call."
)
END_TURN = "end_turn"
ENDING_TOOLS = (END_TURN, "message_user")
"""The server takes a call of either as the agent's reply."""
PAGE_SIZE = 200
TIMEOUT_SECONDS = 600


class ServerError(Exception):
    """The server refused a message, or could not grade an episode. The rollout then has no reward."""


def _headers() -> dict[str, str]:
    secret = os.environ.get("MCPYARD_SECRET")
    if not secret:
        return {}
    return {"Authorization": f"Bearer {secret}"}


class Session(vf.State):
    """A session on the server. verifiers copies it between the rollout and the process of its tools."""

    url: str = ""
    id: str = ""
    tool_names: list[str] = []
    done: bool = False
    reward: float | None = None
    failure: str = ""

    async def send(self, kind: str, data: Json) -> Json:
        """Send one OpenEnv message, and return its observation."""
        async with (
            aiohttp.ClientSession(headers=_headers()) as client,
            client.ws_connect(f"{self.url}/ws", params={"session_id": self.id}, max_msg_size=0) as socket,
        ):
            await socket.send_json({"type": kind, "data": data})
            answer = await socket.receive_json(timeout=TIMEOUT_SECONDS)
        if answer["type"] == "error":
            raise ServerError(answer["data"]["message"])

        step = answer["data"]
        self.done = step["done"]
        self.reward = step["reward"]
        return step["observation"]

    async def call(self, tool: str, arguments: Json) -> Json:
        return await self.send("step", {"type": "call_tool", "tool_name": tool, "arguments": arguments})


@asynccontextmanager
async def _opened_session(url: str) -> AsyncIterator[Session]:
    async with httpx.AsyncClient(base_url=url, headers=_headers(), timeout=TIMEOUT_SECONDS) as client:

        async def ask(method: str, **params: str) -> Json:
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            answer = _body(await client.post("/mcp", json=request))
            if "error" in answer:
                raise ServerError(answer["error"]["message"])
            return answer["result"]

        created = await ask("openenv/session/create")
        try:
            yield Session(url=url, id=created["session_id"])
        finally:
            with suppress(ServerError, httpx.HTTPError):  # The server drops an idle session by itself.
                await ask("openenv/session/close", session_id=created["session_id"])


def _body(response: httpx.Response) -> Json:
    if response.is_error:
        raise ServerError(f"{response.url} answered {response.status_code}: {response.text:.500}")
    return response.json()


class McpyardToolset(vf.Toolset[vf.SharedToolsetConfig, Session]):
    """Offers each rollout the tools of its own episode, with their schemas as they are."""

    TOOL_PREFIX = None

    def register(self, mcp: MCPServer) -> None:
        mcp.list_tools = self._with_state(self.list_tools)
        mcp.call_tool = self._with_state(self.call_tool)

    async def list_tools(self) -> list[Tool]:
        observation = await self.state.send("step", {"type": "list_tools"})
        tools = [Tool(**tool) for tool in observation["tools"] if tool["name"] != END_TURN]
        self.state.tool_names = [tool.name for tool in tools]
        return tools

    async def call_tool(self, name: str, arguments: Json, context: Any = None) -> CallToolResult:
        if self.state.done or self.state.failure:
            return _error_result("The episode is over.")
        try:
            observation = await self.state.call(name, arguments)
        except Exception as error:  # Raised here, it would only be shown to the model, or the call repeated.
            self.state.failure = f"A call of {name} got no answer: {error!r}"
            return _error_result("The episode is over.")

        if observation["error"]:
            return _error_result(observation["error"]["message"])
        return CallToolResult(content=observation["result"]["content"])


def _error_result(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=True)


class McpyardTask(vf.Task[vf.TaskData, Session]):
    """One task of the server."""

    session: Session
    """The environment sets this on each rollout's copy."""

    @property
    def key(self) -> str:
        return self.data.name

    async def setup(self, trace: vf.Trace) -> None:
        trace.state.url = self.session.url
        trace.state.id = self.session.id

    @vf.intercept
    async def count_unknown_tools(self, response: vf.Response, trace: vf.Trace) -> None:
        """Send the episode each call that the harness will answer by itself."""
        session = trace.state
        for call in response.message.tool_calls or ():
            if call.name in session.tool_names or session.done:
                continue
            name = call.name
            if name in ENDING_TOOLS:
                name = f"unknown:{name}"
            await session.call(name, {})

    @vf.stop
    async def episode_over(self, trace: vf.Trace) -> bool:
        return trace.state.done or bool(trace.state.failure)

    @vf.reward
    async def mcpyard(self, trace: vf.Trace) -> float:
        session = trace.state
        if session.failure:
            raise ServerError(session.failure)
        if not session.done:  # A limit of verifiers has cut the model off.
            await session.call(END_TURN, {"stop": True})
        if session.reward is None:
            raise ServerError("The episode could not be graded. The server's output says why.")
        return session.reward


class McpyardConfig(vf.TasksetConfig):
    url: str = "http://127.0.0.1:8000"
    """Where `mcpyard serve --openenv` listens."""
    split: str = "all"
    """A split of a suite, or a tag."""
    tools: vf.SharedToolsetConfig = vf.SharedToolsetConfig()


class McpyardTaskset(vf.Taskset[McpyardTask, McpyardConfig]):
    """The tasks of one split, fetched a page at a time."""

    @classmethod
    def toolsets(cls, config: McpyardConfig) -> list[vf.Toolset]:
        return [McpyardToolset(config.tools)]

    def load(self) -> Iterator[McpyardTask]:
        url = f"{self.config.url.rstrip('/')}/mcpyard/task_range"
        start = 0
        while True:
            query = {"split": self.config.split, "start": start, "stop": start + PAGE_SIZE}
            page = _body(httpx.post(url, json=query, headers=_headers(), timeout=TIMEOUT_SECONDS))["tasks"]
            if not page:
                return
            for row in page:
                yield McpyardTask(vf.TaskData(name=row["task"], prompt=row["prompt"]), self.config.task)
            start += PAGE_SIZE


class McpyardEnvConfig(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig(harness={"id": "null"}, runtime=vf.SubprocessConfig())
    """By default verifiers would give the model a shell, on a machine in its cloud."""


class McpyardEnv(vf.Env[McpyardEnvConfig]):
    """Opens an episode for each rollout, and carries messages between the model and the task's user."""

    async def run(self, task: McpyardTask, agents: vf.Agents) -> None:
        harness = self.config.agent.harness
        if harness is None or harness.id != "null":
            raise ValueError("Use the harness `null`. Another's own tools would count as unknown ones.")

        async with _opened_session(self.config.taskset.url.rstrip("/")) as session:
            opening = await session.send("reset", {"task": task.data.name})
            instructions = [task.data.system_prompt or INSTRUCTIONS, opening["metadata"]["instructions"]]
            played = task.with_system_prompt("\n\n".join(filter(None, instructions)))
            played.session = session

            async with agents.agent.interaction(played) as interaction:
                segment = await interaction.turn()
                while not segment.terminated:
                    message = await _end_turn(interaction.trace.state, segment)
                    if message is None:
                        break
                    segment = await interaction.turn(message)


async def _end_turn(session: Session, segment: vf.Segment) -> str | None:
    """Give the user the model's reply. Return their answer, or None if the episode is over."""
    if session.done or session.failure:
        return None
    last = segment.messages[-1:]
    if not last or last[0].role != "assistant" or last[0].tool_calls:  # The model was cut off.
        return None

    observation = await session.call(END_TURN, {"response": segment.last_reply})
    if session.done:
        return None
    return observation["metadata"]["message"]


if __name__ == "__main__":
    McpyardToolset.run()
