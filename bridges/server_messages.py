"""Read a foreign server's messages over stdio and HTTP+SSE, where one stream carries every answer.

The SDK drops an invalid answer on those transports. Its call would look hung, and the agent would score 0.
"""

import json
from collections.abc import AsyncIterator

import httpx2
import mcp_types as types

from mcpyard.bridges.tables import MAX_STATE_BYTES, decode_json

INVALID_ANSWER = types.ErrorData(
    code=types.PARSE_ERROR, message="The server's answer was not valid MCP. The call may have run."
)
_RESPONSE_FIELDS = {"jsonrpc", "id", "result", "error"}


def read_message(data: bytes, encoding: str = "utf-8-sig") -> types.JSONRPCMessage | None:
    """Return the message in a line or an event, or a JSON-RPC error for an invalid answer, or else None."""
    try:
        value = decode_json(data.decode(encoding))
        return types.jsonrpc_message_adapter.validate_python(value, by_name=False)
    except ValueError:
        return _error_in_place_of(data.decode(encoding, errors="replace"))


def _error_in_place_of(text: str) -> types.JSONRPCError | None:
    """Return an error for the request that an invalid message answers, if it answers one."""
    try:
        message = json.loads(text, strict=False)  # Only its id is used.
    except (ValueError, RecursionError):
        return None

    if not isinstance(message, dict) or "jsonrpc" not in message:
        return None
    if not _RESPONSE_FIELDS.issuperset(message):  # It is a request, or a log entry about one.
        return None

    # The SDK numbers our requests, and some servers give the number back as a string.
    request_id = message.get("id")
    if not str(request_id).isdecimal():
        return None
    return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=INVALID_ANSWER)


async def wrap_event_stream(response: httpx2.Response) -> None:
    """Make each message of an HTTP+SSE stream pass through `read_message`. This is a hook for httpx2."""
    if response.request.method == "GET" and response.is_success:
        response.stream = _ValidEvents(response)
        # The new body has neither the server's charset nor its compression.
        response.headers = httpx2.Headers({"content-type": "text/event-stream"})


class _ValidEvents(httpx2.AsyncByteStream):
    """An event stream's body, in which every message is one that the SDK can read."""

    def __init__(self, response: httpx2.Response) -> None:
        # The SDK will read `response`, so the server's own body needs a response to itself.
        self._original = httpx2.Response(
            response.status_code, headers=response.headers, stream=response.stream, request=response.request
        )
        # httpx2 would replace bytes that don't decode, so two states could read alike. Latin-1 keeps them.
        self._encoding = self._original.encoding or "utf-8"
        self._original.encoding = "latin-1"

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for event in httpx2.EventSource(self._original, max_event_size=MAX_STATE_BYTES):
            data = event.data.encode("latin-1")
            if event.event == "endpoint":
                yield b"event: endpoint\ndata: %b\n\n" % data
            elif event.event == "message" and (message := read_message(data, self._encoding)):
                yield as_event(message)

    async def aclose(self) -> None:
        await self._original.aclose()


def as_event(message: types.JSONRPCMessage) -> bytes:
    """Return the server-sent event that carries a message."""
    fields = message.model_dump(by_alias=True, exclude_unset=True)
    return f"data: {json.dumps(fields)}\n\n".encode()  # pydantic's own JSON has null for infinity.
