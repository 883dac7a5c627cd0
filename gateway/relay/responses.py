"""OpenAI's Responses API."""

from typing import Any

from pydantic import BaseModel

from mcpyard.gateway.relay.openai_usage import OpenAiUsage
from mcpyard.gateway.relay.wire_format import (
    Json,
    ModelAnswer,
    Prompt,
    arguments_text,
    function_definition,
    text_of,
)
from mcpyard.model_log import ToolRequest

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")


class _Item(BaseModel):
    type: str = "message"
    role: str | None = None
    phase: str | None = None
    content: Any = None
    summary: Any = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None
    output: Any = None
    tools: list[Json] | None = None


class _ResponsesBody(BaseModel):
    model: str | None = None
    status: str | None = None
    incomplete_details: Json | None = None
    output: list[_Item]
    usage: OpenAiUsage | None = None


class _ResponsesRequest(BaseModel):
    instructions: str | None = None
    input: str | list[_Item] = ""
    tools: list[Json] | None = None


class Responses:
    """The `WireFormat` of POST /v1/responses."""

    name = "responses"
    provider = "openai"
    path = "/responses"
    token_limit_field = "max_output_tokens"

    def write_request(self, history: list[Json], tools: list[Json]) -> Json:
        items = []
        for entry in history:
            items += _as_items(entry)
        # Nothing is stored, so a request stands alone and can be sent again. Reasoning comes back encrypted.
        request: Json = {"input": items, "store": False}
        if tools:
            # Strict mode is the default here, and would make every optional argument required.
            request["tools"] = [{"type": "function", **tool["function"], "strict": False} for tool in tools]
        return request

    def read_prompt(self, request: Json) -> Prompt:
        parsed = _ResponsesRequest.model_validate(request)
        instructions = [parsed.instructions or ""]
        tools = parsed.tools or []
        results = {}
        items = parsed.input if isinstance(parsed.input, list) else []
        for item in items:
            if item.role in ("system", "developer"):
                instructions.append(text_of(item.content))
            if item.type in _RESULTS:
                results[str(item.call_id)] = text_of(item.output)
            tools += item.tools or []  # An item can add tools.
        definitions = [function_definition(tool, "parameters") for tool in tools]
        return Prompt("\n\n".join(filter(None, instructions)), definitions, results)

    def join_stream(self, events: list[Json]) -> Json:
        items = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
        for event in events:
            response = event.get("response")
            if event.get("type") in _LAST_EVENTS and isinstance(response, dict):
                return response | {"output": response.get("output") or items}
        raise ValueError("the stream ends early")

    def read_answer(self, body: Json, position: int) -> ModelAnswer:
        response = _ResponsesBody.model_validate(body)
        message = (response.usage or OpenAiUsage()).empty_message()
        message.model = response.model or ""
        reason = (response.incomplete_details or {}).get("reason")
        message.cut_short = reason == "max_output_tokens"
        if response.status not in (None, "completed") and not message.cut_short:
            return ModelAnswer(message, abnormal_stop=str(reason or response.status))

        thoughts = []
        for item in response.output:
            if item.type == "reasoning":
                thoughts.append(text_of(item.content) or text_of(item.summary))
            if item.type in _CALLS:
                call_id = item.call_id or f"call-{position}-{len(message.requests)}"
                arguments = arguments_text(item.arguments or item.input)
                message.requests.append(ToolRequest(call_id, item.name or "", arguments))
        message.reasoning = "\n".join(filter(None, thoughts))
        message.text = _final_text(response.output)
        return ModelAnswer(message, {"items": body["output"]})


def _final_text(output: list[_Item]) -> str:
    """Return what the model said. Remarks on its way are left out if it marks a final answer."""
    messages = [item for item in output if item.type == "message"]
    final = [item for item in messages if item.phase == "final_answer"]
    return "\n".join(_said(item.content) for item in final or messages)


def _said(content: Any) -> str:
    match content:
        case [{"type": "refusal", "refusal": str(text)}]:
            return text
    return text_of(content)


def _as_items(entry: Json) -> list[Json]:
    """Return the input items for one message of a history."""
    if entry["role"] == "tool":
        output = entry["content"]
        if isinstance(output, list):
            output = [_as_input_part(part) for part in output]
        return [{"type": "function_call_output", "call_id": entry["tool_call_id"], "output": output}]
    if "items" not in entry:
        return [{"role": entry["role"], "content": entry["content"]}]

    # An answer goes back whole and in order. Only a malformed call has been put right since.
    calls = iter(entry.get("tool_calls", ()))
    items = []
    for item in entry["items"]:
        if item.get("type") in _CALLS:
            call = next(calls)
            items.append(item | call["function"] | {"call_id": call["id"]})
        else:
            items.append(item)
    return items


def _as_input_part(part: Json) -> Json:
    if part["type"] == "image_url":
        return {"type": "input_image", "image_url": part["image_url"]["url"]}
    return {"type": "input_text", "text": part["text"]}
