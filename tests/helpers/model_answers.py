"""How a service writes an answer in each wire format, whole or as a stream."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Said:
    """An answer in no particular format. Each call is an id, a tool's name, and arguments as JSON text."""

    text: str | None
    calls: tuple = ()
    reasoning: str | None = None
    stop: str = "end"
    items: tuple = ()


def signature(reasoning):
    return f"signed:{reasoning}"


def pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def chat_body(said, model, tokens):
    message = {"role": "assistant", "content": said.text, "refusal": None, "annotations": []}
    if said.reasoning is not None:
        message["reasoning_content"] = said.reasoning
    if said.calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in said.calls
        ]
    stops = {"end": "tool_calls" if said.calls else "stop", "filter": "content_filter"}
    usage = {
        "prompt_tokens": tokens["input"],
        "completion_tokens": tokens["output"],
        "total_tokens": tokens["input"] + tokens["output"],
        "prompt_tokens_details": {"cached_tokens": tokens["cached"]},
        "completion_tokens_details": {"reasoning_tokens": tokens["reasoning"]},
    }
    choice = {"index": 0, "message": message, "finish_reason": stops.get(said.stop, said.stop)}
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model}
    return head | {"choices": [choice], "usage": usage}


def chat_events(body, request):
    [choice] = body["choices"]
    message = choice["message"]
    deltas = [{"role": "assistant", "content": ""}]
    for key in ("reasoning_content", "content"):
        deltas += [{key: piece} for piece in pieces(message.get(key) or "")]
    for index, call in enumerate(message.get("tool_calls", ())):
        function = call["function"]
        deltas.append({"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]})
        for piece in pieces(function["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})

    head = body | {"object": "chat.completion.chunk", "usage": None}
    events = [head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    if request.get("stream_options", {}).get("include_usage"):  # A stream has no count unless asked.
        events.append(head | {"choices": [], "usage": body["usage"]})
    return [*events, "[DONE]"]


def responses_body(said, model, tokens):
    output = []
    if said.reasoning is not None:
        summary = [{"type": "summary_text", "text": said.reasoning}] if said.reasoning else []
        secret = signature(said.reasoning)
        output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": secret})
    if said.text is not None:
        content = [{"type": "output_text", "text": said.text, "annotations": []}]
        head = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        output.append(head | {"content": content})
    for id, name, arguments in said.calls:
        head = {"type": "function_call", "id": f"fc_{id}", "status": "completed"}
        output.append(head | {"call_id": id, "name": name, "arguments": arguments})

    reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(said.stop)
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": [*output, *said.items],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": tokens["input"],
            "output_tokens": tokens["output"],
            "total_tokens": tokens["input"] + tokens["output"],
            "input_tokens_details": {"cached_tokens": tokens["cached"], "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": tokens["reasoning"]},
        },
    }


def responses_events(body, request):
    started = body | {"status": "in_progress", "output": [], "usage": None}
    events = [{"type": "response.created", "response": started}]
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item.get("id", "")}
        added = {"type": "response.output_item.added", "output_index": index, "item": item}
        if item["type"] == "message":
            [part] = item["content"]
            place["content_index"] = 0
            events.append(added | {"item": item | {"content": []}})
            events.append({"type": "response.content_part.added", **place, "part": part | {"text": ""}})
            for piece in pieces(part["text"]):
                events.append({"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []})
        elif item["type"] == "function_call":
            events.append(added | {"item": item | {"arguments": ""}})
            for piece in pieces(item["arguments"]):
                events.append({"type": "response.function_call_arguments.delta", **place, "delta": piece})
        else:
            events.append(added)
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{body['status']}", "response": body})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def anthropic_body(said, model, tokens):
    content = []
    if said.reasoning is not None:
        content.append(
            {"type": "thinking", "thinking": said.reasoning, "signature": signature(said.reasoning)}
        )
    if said.text is not None:
        content.append({"type": "text", "text": said.text})
    for id, name, arguments in said.calls:
        content.append({"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments or "{}")})

    stops = {"end": "tool_use" if said.calls else "end_turn", "length": "max_tokens", "filter": "refusal"}
    return {
        "id": f"msg_{tokens['input']}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [*content, *said.items],
        "stop_reason": stops.get(said.stop, said.stop),
        "stop_sequence": None,
        "usage": {
            "input_tokens": tokens["input"] - tokens["cached"],
            "cache_read_input_tokens": tokens["cached"],
            "cache_creation_input_tokens": 0,
            "output_tokens": tokens["output"],
            "output_tokens_details": {"thinking_tokens": tokens["reasoning"]},
        },
    }


def anthropic_events(body, request):
    usage = body["usage"]
    so_far = usage | {"output_tokens": 1, "output_tokens_details": None}  # The real counts come last.
    started = body | {"content": [], "stop_reason": None, "usage": so_far}
    events = [{"type": "message_start", "message": started}, {"type": "ping"}]
    for index, block in enumerate(body["content"]):
        empty, deltas = _anthropic_deltas(block)
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    totals = {key: usage[key] for key in ("output_tokens", "output_tokens_details")}
    stop = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    return [*events, {"type": "message_delta", "delta": stop, "usage": totals}, {"type": "message_stop"}]


def _anthropic_deltas(block):
    """Return what a block lacks at its start, and the deltas that fill it."""
    match block:
        case {"type": "text", "text": text}:
            return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(text)]
        case {"type": "thinking", "thinking": text, "signature": signed}:
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(text)]
            return {"thinking": "", "signature": ""}, [
                *deltas,
                {"type": "signature_delta", "signature": signed},
            ]
        case {"type": "tool_use", "input": arguments}:
            parts = ["", *pieces(json.dumps(arguments))]
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": part} for part in parts]
    return {}, []


def encode_events(events):
    """Return an event stream. It starts with a comment, as a router's does."""
    text = ": PROCESSING\n\n"
    for event in events:
        if isinstance(event, str):
            text += f"data: {event}\n\n"
        elif "type" in event:
            text += f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
        else:
            text += f"data: {json.dumps(event)}\n\n"
    return text.encode()


BODIES = {"chat": chat_body, "responses": responses_body, "anthropic": anthropic_body}
EVENTS = {"chat": chat_events, "responses": responses_events, "anthropic": anthropic_events}
MIDWAY_ERRORS = {
    "chat": {"error": {"code": 502, "message": "Provider returned error"}},
    "responses": {"type": "error", "code": "server_error", "message": "It failed.", "sequence_number": 2},
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
}
