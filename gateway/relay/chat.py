"""OpenAI's Chat Completions API, which most other services speak too."""

from typing import Any

from pydantic import BaseModel, Field

from mcpyard.gateway.relay.openai_usage import OpenAiUsage
from mcpyard.gateway.relay.wire_format import (
    END_OF_STREAM,
    Json,
    ModelAnswer,
    OpenModel,
    Prompt,
    arguments_text,
    function_call,
    text_of,
)
from mcpyard.model_log import Message, ToolRequest

NORMAL_STOPS = (None, "stop", "tool_calls", "function_call", "length", "eos", "eos_token", "stop_sequence")
"""The finish reasons after which a message is the model's answer. Any other is a refusal."""


class _Function(BaseModel):
    name: str | None = None
    arguments: Any = None


class _ToolCall(OpenModel):
    id: str | None = None
    index: int | None = None
    function: _Function | None = None


class _AssistantMessage(OpenModel):
    content: str | list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    index: int | None = None
    message: _AssistantMessage | None = None
    delta: _AssistantMessage | None = None
    finish_reason: Any = None
    native_finish_reason: Any = None
    error: Any = None


class _Chunk(BaseModel):
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: OpenAiUsage | None = None


class _Completion(_Chunk):
    choices: list[_Choice] = Field(min_length=1)


class _ChatRequest(BaseModel):
    messages: list[Json]
    tools: list[Json] | None = None


class ChatCompletions:
    """The `WireFormat` of POST /v1/chat/completions."""

    name = "chat"
    provider = "openai"
    path = "/chat/completions"
    token_limit_field = "max_tokens"

    def write_request(self, history: list[Json], tools: list[Json]) -> Json:
        request: Json = {"messages": _with_images_from_the_user(history)}
        if tools:
            request["tools"] = tools
        return request

    def read_prompt(self, request: Json) -> Prompt:
        parsed = _ChatRequest.model_validate(request)
        instructions = []
        results = {}
        for message in parsed.messages:
            if message.get("role") in ("system", "developer"):
                instructions.append(text_of(message.get("content")))
            if message.get("role") == "tool":
                results[str(message.get("tool_call_id"))] = text_of(message.get("content"))
        return Prompt("\n\n".join(instructions), parsed.tools or [], results)

    def join_stream(self, events: list[Json]) -> Json:
        whole: Json = {}
        ending: Json = {}
        message = _StreamedMessage()
        # One chunk at a time. Thousands of models at once would set off full garbage collections.
        for chunk in map(_Chunk.model_validate, events):
            if chunk.model:
                whole["model"] = chunk.model
            if chunk.usage:
                whole["usage"] = chunk.usage
            for choice in chunk.choices or ():
                if choice.index:  # Only the first of several choices is recorded.
                    continue
                if choice.delta:
                    message.add(choice.delta)
                if choice.finish_reason or choice.error:
                    ending = choice.model_dump(exclude={"delta"})

        if not ending and END_OF_STREAM not in events:
            raise ValueError("the stream ends early")
        return whole | {"choices": [ending | {"message": message.joined()}]}

    def read_answer(self, body: Json, position: int) -> ModelAnswer:
        completion = _Completion.model_validate(body)
        choice = completion.choices[0]
        message = (completion.usage or OpenAiUsage()).empty_message()
        message.model = completion.model or ""
        message.cut_short = choice.finish_reason == "length"

        if choice.finish_reason not in NORMAL_STOPS or choice.error:
            causes = (choice.finish_reason, choice.native_finish_reason)
            why = " ".join(str(cause) for cause in causes if cause)
            return ModelAnswer(message, abnormal_stop=why, error=choice.error)
        if choice.message is None:
            raise ValueError("its choice has no message")
        answer = _read_message(choice.message, message, position)
        if not message.text and not message.requests and choice.finish_reason is None:
            raise ValueError("it is empty, and has no finish reason")
        return answer


def _read_message(said: _AssistantMessage, message: Message, position: int) -> ModelAnswer:
    # Keys that we don't know go back as they came, because some services carry reasoning in them.
    # DeepSeek wants its key back even when the text is empty.
    extra = {key: value for key, value in (said.model_extra or {}).items() if value or value == ""}
    message.reasoning = str(extra.get("reasoning_content") or extra.get("reasoning") or "")

    if isinstance(said.content, list):  # Mistral puts reasoning among the parts.
        extra["content"] = said.content
        message.text = "".join(str(part.get("text", "")) for part in said.content)
        message.reasoning += "".join(text_of(part.get("thinking")) for part in said.content)
    else:
        message.text = said.content or said.refusal or ""

    calls = []
    for number, call in enumerate(said.tool_calls or ()):
        function = call.function or _Function()
        call_id = call.id or f"call-{position}-{number}"
        request = ToolRequest(call_id, function.name or "", arguments_text(function.arguments))
        message.requests.append(request)
        calls.append((call.model_extra or {}) | function_call(call_id, request.tool, request.arguments))
    if calls:
        extra["tool_calls"] = calls
    return ModelAnswer(message, extra)


class _StreamedMessage:
    """Gathers as much of a message's deltas as the record needs."""

    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {"refusal": [], "reasoning_content": [], "reasoning": []}
        self._parts: list[Json] = []
        self._pieces_by_call: dict[Any, list[_ToolCall]] = {}

    def add(self, delta: _AssistantMessage) -> None:
        if delta.refusal:
            self._texts["refusal"].append(delta.refusal)
        for key, value in (delta.model_extra or {}).items():
            if value and key in self._texts:
                self._texts[key].append(str(value))

        if isinstance(delta.content, list):
            self._parts += delta.content
        elif delta.content:
            self._parts.append({"type": "text", "text": delta.content})
        for piece in delta.tool_calls or ():
            # Gemini sends whole calls with no index.
            call_key = piece.id if piece.index is None else piece.index
            self._pieces_by_call.setdefault(call_key, []).append(piece)

    def joined(self) -> Json:
        message: Json = {key: "".join(texts) for key, texts in self._texts.items()}
        message["content"] = self._parts or None
        message["tool_calls"] = [_join_call(pieces) for pieces in self._pieces_by_call.values()]
        return message


def _join_call(pieces: list[_ToolCall]) -> Json:
    functions = [piece.function for piece in pieces if piece.function]
    name = next((function.name for function in functions if function.name), "")
    arguments = "".join(arguments_text(function.arguments) for function in functions)
    return function_call(pieces[0].id or "", name, arguments)


def _with_images_from_the_user(history: list[Json]) -> list[Json]:
    """Move the images in tool results to a user message after them. A tool message holds only text."""
    messages = []
    images: list[Json] = []
    for entry in history:
        if entry["role"] == "tool":
            messages.append(entry | {"content": text_of(entry["content"])})
            if isinstance(entry["content"], list):
                images += [part for part in entry["content"] if part["type"] == "image_url"]
            continue
        messages += _image_messages(images)
        images = []
        messages.append(entry)
    return messages + _image_messages(images)


def _image_messages(images: list[Json]) -> list[Json]:
    if not images:
        return []
    caption = {"type": "text", "text": "These are the images in the tool results above."}
    return [{"role": "user", "content": [caption, *images]}]
