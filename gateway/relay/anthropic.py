"""Anthropic's Messages API."""

import json
from collections import defaultdict
from typing import Any

from pydantic import BaseModel

from mcpyard.gateway.relay.wire_format import (
    Json,
    ModelAnswer,
    Prompt,
    TokenCount,
    arguments_text,
    function_definition,
    parts_of,
    text_of,
)
from mcpyard.model_log import Message, ToolRequest

DEFAULT_MAX_TOKENS = 16_000
"""This API has no default of its own."""

_CUT_SHORT = ("max_tokens", "model_context_window_exceeded")
_NORMAL_STOPS = (None, "end_turn", "stop_sequence", "tool_use", "pause_turn", "compaction", *_CUT_SHORT)
_STREAMED_KEYS = {"text": "text", "thinking": "thinking", "partial_json": "input"}
"""The key of a block to which each key of a delta adds."""


class _ThinkingTokens(BaseModel):
    thinking_tokens: TokenCount = None


class _AnthropicUsage(BaseModel):
    input_tokens: TokenCount = None
    output_tokens: TokenCount = None
    cache_read_input_tokens: TokenCount = None
    cache_creation_input_tokens: TokenCount = None
    output_tokens_details: _ThinkingTokens | None = None


class _Block(BaseModel):
    type: str
    text: str = ""
    thinking: str = ""
    id: str | None = None
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None


class _AnthropicBody(BaseModel):
    model: str | None = None
    content: list[_Block]
    stop_reason: str | None = None
    usage: _AnthropicUsage | None = None


class _AnthropicEvent(BaseModel):
    type: str = ""
    index: int = 0
    message: Json = {}
    content_block: Json = {}
    delta: Json = {}
    usage: _AnthropicUsage | None = None


class _AnthropicTurn(BaseModel):
    role: str
    content: str | list[_Block]


class _AnthropicRequest(BaseModel):
    system: Any = None
    messages: list[_AnthropicTurn]
    tools: list[Json] | None = None


class AnthropicMessages:
    """The `WireFormat` of POST /v1/messages."""

    name = "anthropic"
    provider = "anthropic"
    path = "/messages"
    token_limit_field = "max_tokens"

    def write_request(self, history: list[Json], tools: list[Json]) -> Json:
        messages: list[Json] = []
        request: Json = {"max_tokens": DEFAULT_MAX_TOKENS, "messages": messages}
        for entry in history:
            if entry["role"] == "system":
                request["system"] = entry["content"]
                continue
            role = "assistant" if entry["role"] == "assistant" else "user"
            blocks = _as_blocks(entry)
            if messages and messages[-1]["role"] == role:  # All results of one answer go in one message.
                messages[-1]["content"] += blocks
            elif blocks:
                messages.append({"role": role, "content": blocks})
        if tools:
            request["tools"] = [_as_tool(tool["function"]) for tool in tools]
        return request

    def read_prompt(self, request: Json) -> Prompt:
        parsed = _AnthropicRequest.model_validate(request)
        results = {}
        for turn in parsed.messages:
            blocks = turn.content if isinstance(turn.content, list) else []
            for block in blocks:
                if block.type == "tool_result":
                    results[block.tool_use_id] = text_of(block.content)
        tools = [function_definition(tool, "input_schema") for tool in parsed.tools or ()]
        return Prompt(text_of(parsed.system), tools, results)

    def join_stream(self, events: list[Json]) -> Json:
        body: Json = {}
        usage: Json = {}
        blocks: dict[int, Json] = defaultdict(dict)
        deltas: dict[int, list[Json]] = defaultdict(list)
        for event in map(_AnthropicEvent.model_validate, events):
            match event.type:
                case "message_start":
                    body = event.message
                    usage = _AnthropicUsage.model_validate(body.get("usage") or {}).model_dump()
                case "content_block_start":
                    blocks[event.index] = event.content_block
                case "content_block_delta":
                    deltas[event.index].append(event.delta)
                case "message_delta":  # Its counts are totals, which replace those of the start.
                    body |= event.delta
                    usage |= (event.usage or _AnthropicUsage()).model_dump(exclude_none=True)
                case "message_stop":
                    content = [_join_block(block, deltas[index]) for index, block in blocks.items()]
                    return body | {"content": content, "usage": usage}
        raise ValueError("the stream ends early")

    def read_answer(self, body: Json, position: int) -> ModelAnswer:
        answer = _AnthropicBody.model_validate(body)
        message = _counted(answer.usage or _AnthropicUsage())
        message.model = answer.model or ""
        message.cut_short = answer.stop_reason in _CUT_SHORT
        if answer.stop_reason not in _NORMAL_STOPS:
            return ModelAnswer(message, abnormal_stop=str(answer.stop_reason))

        message.text = "".join(block.text for block in answer.content)
        message.reasoning = "".join(block.thinking for block in answer.content)
        for block in answer.content:
            if block.type == "tool_use":
                call_id = block.id or f"call-{position}-{len(message.requests)}"
                message.requests.append(ToolRequest(call_id, block.name, arguments_text(block.input)))
        return ModelAnswer(message, {"items": body["content"]})


def _counted(usage: _AnthropicUsage) -> Message:
    """Return an empty message that has these counts. This API leaves cached tokens out of its input."""
    message = Message(
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cache_read_input_tokens or 0,
        cache_write_tokens=usage.cache_creation_input_tokens or 0,
        reasoning_tokens=(usage.output_tokens_details or _ThinkingTokens()).thinking_tokens or 0,
    )
    if usage.input_tokens is not None:
        message.input_tokens = usage.input_tokens + message.cached_tokens + message.cache_write_tokens
    return message


def _join_block(block: Json, deltas: list[Json]) -> Json:
    """Return as much of a streamed block as the record needs."""
    for delta_key, block_key in _STREAMED_KEYS.items():
        joined = "".join(str(delta.get(delta_key, "")) for delta in deltas)
        if joined:
            block[block_key] = joined
    return block


def _as_tool(function: Json) -> Json:
    return {
        "name": function["name"],
        "description": function["description"],
        "input_schema": function["parameters"],
    }


def _as_blocks(entry: Json) -> list[Json]:
    """Return the content blocks for one message of a history."""
    if entry["role"] == "tool":
        content = _content_blocks(entry["content"])
        return [{"type": "tool_result", "tool_use_id": entry["tool_call_id"], "content": content}]
    if "items" not in entry:
        return _content_blocks(entry["content"])

    # An answer goes back whole and in order, with its signed thinking. A malformed call has been put right.
    calls = iter(entry.get("tool_calls", ()))
    blocks = []
    for block in entry["items"]:
        if block["type"] == "tool_use":
            call = next(calls)
            arguments = json.loads(call["function"]["arguments"])
            blocks.append(block | {"id": call["id"], "name": call["function"]["name"], "input": arguments})
        elif not _is_blank(block):
            blocks.append(block)
    return blocks


def _content_blocks(content: str | list[Json] | None) -> list[Json]:
    blocks = []
    for part in parts_of(content):
        if part["type"] == "image_url":
            media_type, _, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
            source = {"type": "base64", "media_type": media_type, "data": data}
            blocks.append({"type": "image", "source": source})
        elif not _is_blank(part):
            blocks.append(part)
    return blocks


def _is_blank(block: Json) -> bool:
    """Return whether a block is a text without words, which the service writes but refuses to read."""
    return block["type"] == "text" and not block.get("text", "").strip()
