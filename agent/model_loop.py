"""The model agent's tool-calling loop, which runs in a sandbox with no network and no key.

It asks the runner for each of the model's answers.
"""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any

from mcp import Client, MCPError
from mcp_types import CONNECTION_CLOSED, Tool
from pydantic_core import from_json

from mcpyard.agent.mcp_client import UNKNOWN_FATE, connected, describe_failure, list_tools
from mcpyard.agent.messages import MessageStream
from mcpyard.agent.tool_results import Content, as_text, error_content, result_content
from mcpyard.documents import MAX_DEPTH, nests_deeper

Json = dict[str, Any]


class ModelLoop:
    """Offers the tools to the model, and makes its calls, until it answers without one."""

    def __init__(
        self, instructions: str, prompt: str, runner: MessageStream, earlier: Sequence[Json] = ()
    ) -> None:
        """`earlier` is the history of the conversation's earlier replies."""
        self._earlier = earlier
        self._instructions = instructions
        self._prompt = prompt
        self._runner = runner
        self._history: list[Json] = []
        self._tools: dict[str, Tool] = {}
        self._unanswered: deque[Json] = deque()
        self._is_calling = False

    async def run(self, url: str) -> str:
        """Return the reply. A call that breaks the connection is the model's to deal with, on a new one."""
        while True:
            try:
                async with connected(url, "mcpyard-model") as client:
                    return await self._go_on(client)
            except Exception as error:
                if not self._is_calling:
                    raise
                why = describe_failure(error)
                await self._answer_call(f"Error: {why}. {UNKNOWN_FATE}")

    async def _go_on(self, client: Client) -> str:
        if not self._history:
            await self._begin(client)
        offered = [_as_function(name, tool) for name, tool in self._tools.items()]
        while True:
            while self._unanswered:
                answer = await self._call(client, self._unanswered[0]["function"])
                await self._answer_call(answer)

            self._runner.send(op="complete", messages=self._history, tools=offered)
            message = (await self._runner.receive())["message"]
            if not message.get("tool_calls"):
                return str(message["content"])
            self._history.append(message)
            self._unanswered.extend(message["tool_calls"])

    async def _begin(self, client: Client) -> None:
        self._tools = _by_safe_name(await list_tools(client))
        system = f"{self._instructions}\n\n{client.instructions or ''}".strip()
        self._history += self._earlier
        if system and not self._earlier:
            self._history.append({"role": "system", "content": system})
        self._history.append({"role": "user", "content": self._prompt})

    async def _call(self, client: Client, function: Json) -> Content:
        """Make a call that the model asked for, and return what to tell it.

        A malformed name or arguments are put right in the history, because services refuse to read them back.
        """
        name = function["name"]
        written = function["arguments"].strip() or "{}"
        function["name"] = _safe_name(name)
        function["arguments"] = "{}"
        try:
            arguments = from_json(written, allow_inf_nan=False)
        except ValueError as error:
            return f"Error: the arguments are not valid JSON ({error}): {written:.500}"
        if not isinstance(arguments, dict) or nests_deeper(arguments, MAX_DEPTH):
            return f"Error: the arguments must be a JSON object, at most {MAX_DEPTH} deep: {written:.500}"
        function["arguments"] = written

        if name in self._tools:
            name = self._tools[name].name
        self._is_calling = True
        try:
            return result_content(await client.call_tool(name, arguments))
        except MCPError as error:
            if error.code == CONNECTION_CLOSED:
                raise
            return error_content(error)

    async def _answer_call(self, answer: Content) -> None:
        """Give the oldest unanswered call its answer, in the history and in the runner's record."""
        self._is_calling = False
        request = self._unanswered.popleft()
        self._history.append({"role": "tool", "tool_call_id": request["id"], "content": answer})
        self._runner.send(op="tool_answered", answer=as_text(answer))
        await self._runner.receive()  # The next call must not reach the record before this is noted.


def _safe_name(name: str) -> str:
    """Return a tool's name as the chat API allows it. MCP also allows dots, and 128 characters."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


def _by_safe_name(tools: list[Tool]) -> dict[str, Tool]:
    """Return the tools by distinct safe names. A name that is safe already is kept."""
    named = {tool.name: tool for tool in tools if _safe_name(tool.name) == tool.name}
    for number, tool in enumerate(tools):
        name = _safe_name(tool.name)
        if name == tool.name:
            continue
        if name in named:
            name = f"{name[:56]}_{number}"
        named[name] = tool
    return named


def _as_function(name: str, tool: Tool) -> Json:
    parameters = {"properties": {}, **tool.input_schema}
    function = {"name": name, "description": tool.description or "", "parameters": parameters}
    return {"type": "function", "function": function}
