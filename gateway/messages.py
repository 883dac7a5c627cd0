"""Reading JSON-RPC messages out of bytes that a peer sent, and so may hold anything."""

from typing import Any

from pydantic_core import from_json

from mcpyard.jsonrpc import Json


def parse_message(data: bytes) -> Json:
    """Return the one message in a body or a line, or an empty dict if there is none."""
    try:
        message = from_json(data)
    except ValueError:
        return {}
    return message if isinstance(message, dict) else {}


def messages_in(body: Any) -> list[Json]:
    """Return the messages in a parsed body, which is one message or a batch."""
    batch = body if isinstance(body, list) else [body]
    return [message for message in batch if isinstance(message, dict)]


def is_request(message: Json) -> bool:
    """Return whether a message can be read only as a request, and not as a notification or a response."""
    has_id = type(message.get("id")) in (int, str)
    return has_id and "result" not in message and "error" not in message


def tool_and_arguments(call: Json) -> tuple[str, Any]:
    """Return what a `tools/call` request asks for. A part that is missing is empty."""
    params = call.get("params")
    if not isinstance(params, dict):
        return "", {}

    tool = params.get("name")
    if not isinstance(tool, str):
        tool = ""
    return tool, params.get("arguments") or {}
