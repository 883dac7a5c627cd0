"""The model agent's tool-calling loop, which runs in a sandbox with no network and no key.

It asks the runner for each of the model's answers.
"""

import json
import re
from collections import deque
from typing import Any

from mcp import Client, MCPError
from mcp_types import CONNECTION_CLOSED, CallToolResult, TextContent, Tool
from pydantic_core import from_json

from mcpyard.agent.mcp_client import connected, describe_failure, list_tools
from mcpyard.agent.messages import MessageStream
from mcpyard.documents import MAX_DEPTH, nests_deeper

INSTRUCTIONS = (
    "Do the user's task with the tools. When it is done, reply with a short answer and no tool call."
)

Json = dict[str, Any]


class ModelLoop:
    def __init__(self, prompt: str, runner: MessageStream) -> None:
        self._prompt, self._runner = prompt, runner
        self._messages: list[Json] = []
        self._tools: dict[str, Tool] = {}
        self._requests: deque[Json] = deque()
        self._calling = False

    async def run(self, url: str) -> str:
        """Return the reply. A call that breaks the connection is the model's to deal with, on a new one."""
        while True:
            try:
                async with connected(url, "mcpyard-model") as client:
                    return await self._go_on(client)
            except Exception as error:
                if not self._calling:
                    raise
                await self._tell(
                    f"Error: {describe_failure(error)}. The call may or may not have taken effect."
                )

    async def _go_on(self, client: Client) -> str:
        if not self._messages:
            self._tools = _by_safe_name(await list_tools(client))
            system = f"{INSTRUCTIONS}\n\n{client.instructions or ''}".strip()
            self._messages = [
                {"role": "system", "content": system},
                {"role": "user", "content": self._prompt},
            ]
        while True:
            while self._requests:
                await self._tell(await self._call(client, self._requests[0]["function"]))
            offered = [_as_function(name, tool) for name, tool in self._tools.items()]
            self._runner.send(op="complete", messages=self._messages, tools=offered)
            message = (await self._runner.receive())["message"]
            if not message.get("tool_calls"):
                return str(message["content"])
            self._messages.append(message)
            self._requests.extend(message["tool_calls"])

    async def _call(self, client: Client, function: Json) -> str:
        """What is malformed is put right in the history, because services refuse to read it back."""
        name, written = function["name"], function["arguments"]
        function["name"], function["arguments"] = _safe(name), "{}"
        try:
            arguments = from_json(written.strip() or "{}", allow_inf_nan=False)
        except ValueError as error:
            return f"Error: the arguments are not valid JSON ({error}): {written:.500}"
        if not isinstance(arguments, dict) or nests_deeper(arguments, MAX_DEPTH):
            return f"Error: the arguments must be a JSON object, at most {MAX_DEPTH} deep: {written:.500}"
        function["arguments"], self._calling = written.strip() or "{}", True
        try:
            return _text(
                await client.call_tool(self._tools[name].name if name in self._tools else name, arguments)
            )
        except MCPError as error:
            if error.code == CONNECTION_CLOSED:
                raise
            return f"Error: {error}"

    async def _tell(self, answer: str) -> None:
        self._calling = False
        self._messages.append(
            {"role": "tool", "tool_call_id": self._requests.popleft()["id"], "content": answer}
        )
        self._runner.send(op="tool_answered", answer=answer)
        await self._runner.receive()  # The next call must not reach the record before this is noted.


def _safe(name: str) -> str:
    """MCP allows dots and 128 characters in a tool's name. The chat API doesn't."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


def _by_safe_name(tools: list[Tool]) -> dict[str, Tool]:
    named = {tool.name: tool for tool in tools if _safe(tool.name) == tool.name}
    for number, tool in enumerate(tools):
        if (name := _safe(tool.name)) != tool.name:
            named[f"{name[:56]}_{number}" if name in named else name] = tool
    return named


def _as_function(name: str, tool: Tool) -> Json:
    parameters = {"properties": {}, **tool.input_schema}
    function = {"name": name, "description": tool.description or "", "parameters": parameters}
    return {"type": "function", "function": function}


def _text(result: CallToolResult) -> str:
    blocks = [b.text if isinstance(b, TextContent) else f"[{b.type} content]" for b in result.content]
    text = "\n".join(blocks) or json.dumps(result.structured_content, ensure_ascii=False)
    return f"Error: {text}" if result.is_error else text
