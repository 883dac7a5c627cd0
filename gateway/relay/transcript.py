"""Write what passes between an agent and its model into the episode's record."""

import re
from dataclasses import dataclass

from mcpyard.calls import MAX_KEPT_BYTES, Call
from mcpyard.documents import MAX_DEPTH, nests_deeper
from mcpyard.gateway.relay.request import ModelRequest
from mcpyard.gateway.relay.wire_format import Json, Prompt, parse_object
from mcpyard.model_log import Message, ModelLog, ToolRequest


@dataclass(frozen=True)
class _Exchanged:
    request: ModelRequest
    message: Message


class Transcript:
    """Fills a `ModelLog`, and links the calls that the model asked for to those that the gateway saw."""

    def __init__(self, log: ModelLog, calls: list[Call]) -> None:
        self._log = log
        self._calls = calls
        self._exchanges: list[_Exchanged] = []
        self._waiting: list[Message] = []
        """The messages whose calls are not all answered yet."""
        self._linked_calls: set[int] = set()

    def note_request(self, request: ModelRequest) -> Prompt:
        """Record a request's instructions, tools and results, and return them."""
        prompt = request.prompt()
        # A harness may first ask for something on the side, such as a title. That request has no tools.
        if not self._log.tools and (prompt.tools or not self._log.instructions):
            self._log.instructions = prompt.instructions
        self._add_tools(prompt.tools)

        self.link_calls()
        for message in self._waiting:
            for call in message.requests:
                if call.answer is None and call.id in prompt.results:
                    call.answer = prompt.results[call.id][:MAX_KEPT_BYTES]
        self._waiting = [message for message in self._waiting if _is_waiting(message)]
        return prompt

    def note_answer(self, request: ModelRequest, prompt: Prompt, message: Message) -> None:
        message.model = message.model or request.model
        message.calls_before = len(self._calls)
        message.prompt_cut = self._was_prompt_cut(request, prompt, message)
        self._log.messages.append(message)
        self._exchanges.append(_Exchanged(request, message))
        self._waiting.append(message)

    def link_calls(self) -> None:
        """Give each call that the model asked for the number of the same call in the gateway's record."""
        for message in self._waiting:
            self._linked_calls.update(request.call for request in message.requests if request.call)
            for request in message.requests:
                if request.call is None and request.answer is None:
                    self._link(request, self._calls[message.calls_before :])

    def _link(self, request: ToolRequest, later_calls: list[Call]) -> None:
        for call in later_calls:
            if call.number not in self._linked_calls and _is_same_call(request, call):
                request.call = call.number
                self._linked_calls.add(call.number)
                return

    def _add_tools(self, tools: list[Json]) -> None:
        if tools == self._log.tools:
            return
        known = {_tool_name(tool) for tool in self._log.tools}
        for tool in tools:
            if _tool_name(tool) not in known and not nests_deeper(tool, MAX_DEPTH):
                self._log.tools.append(tool)

    def _was_prompt_cut(self, request: ModelRequest, prompt: Prompt, message: Message) -> bool:
        """Return whether the service counted no more tokens for a conversation that has grown.

        Only a step from calls to their results is compared. At a user's turn, a service may drop reasoning.
        """
        for earlier in reversed(self._exchanges):
            calls = earlier.message.requests
            if not calls or calls[0].id not in prompt.results:
                continue
            if not earlier.message.input_tokens or not message.input_tokens:
                return False
            is_same_model = request.model == earlier.request.model
            has_grown = len(request.body) > len(earlier.request.body)
            return is_same_model and has_grown and message.input_tokens <= earlier.message.input_tokens
        return False


def _is_waiting(message: Message) -> bool:
    return any(request.answer is None for request in message.requests)


def _tool_name(tool: Json) -> str:
    match tool:
        case {"function": {"name": name}} | {"name": name}:
            return str(name)
    return str(tool.get("type"))


def is_harness_name_for(name: str, tool: str) -> bool:
    """Return whether the name that a model knows a tool by stands for an MCP server's tool.

    A harness puts its own prefix before a tool's name, and replaces characters that services refuse.
    """
    return bool(tool) and _plain_name(name).endswith(_plain_name(tool))


def _is_same_call(request: ToolRequest, call: Call) -> bool:
    """Return whether a call has the tool and arguments that a model asked for."""
    if not is_harness_name_for(request.tool, call.tool):
        return False
    try:
        return bool(parse_object(request.arguments.encode() or b"{}") == call.arguments)
    except ValueError:
        return False


def _plain_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name)
