"""Read a foreign server's messages, where one stream carries the answers to all requests.

The SDK drops an invalid answer there. Its call would then look hung, and the agent would score 0.
"""

import json
from collections.abc import AsyncIterator

import httpx2
import mcp_types as types

from mcpyard.bridges.tables import MAX_STATE_BYTES, decode_json

INVALID_ANSWER = types.ErrorData(
    code=types.PARSE_ERROR, message="The server's answer was not valid MCP. The call may have run."
)


def read_message(data: bytes) -> types.JSONRPCMessage | None:
    """Return the message in a line or an event, if it holds one. An invalid answer becomes an error."""
    try:
        return types.jsonrpc_message_adapter.validate_python(decode_json(data), by_name=False)
    except ValueError:
        return _error_in_place_of(data)


def _error_in_place_of(data: bytes) -> types.JSONRPCError | None:
    """Return an error for the request that an invalid message answers, if it answers one."""
    try:
        message = json.loads(data.decode(errors="replace"), strict=False)  # Only its id is used.
    except (ValueError, RecursionError):
        return None

    match message:
        case {"method": _}:
            return None
        # The SDK numbers our requests, and some servers give the number back as a string.
        case {"jsonrpc": _, "id": int(request_id) | str(request_id)} if str(request_id).isdecimal():
            return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=INVALID_ANSWER)
    return None


async def read_messages_in_stream(response: httpx2.Response) -> None:
    """Pass the events of the old transport's stream through `read_message`. This is a hook for httpx2."""
    if response.request.method == "GET" and response.is_success:
        response.stream = _ValidEvents(response)


class _ValidEvents(httpx2.AsyncByteStream):
    """An event stream's body, in which every message is one that the SDK can read."""

    def __init__(self, response: httpx2.Response) -> None:
        self._original = httpx2.Response(
            response.status_code, headers=response.headers, stream=response.stream, request=response.request
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for event in httpx2.EventSource(self._original, max_event_size=MAX_STATE_BYTES):
            if event.event == "endpoint":
                yield f"event: endpoint\ndata: {event.data}\n\n".encode()
            elif event.event == "message" and (message := read_message(event.data.encode())):
                yield f"data: {message.model_dump_json(by_alias=True, exclude_unset=True)}\n\n".encode()

    async def aclose(self) -> None:
        await self._original.aclose()
