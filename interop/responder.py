"""One request to the scenario server, and the ways of answering it."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

from mcpyard import jsonrpc
from mcpyard.gateway import wire
from mcpyard.gateway.events import ServerSentEvent
from mcpyard.gateway.messages import parse_message
from mcpyard.interop.revisions import META_REVISION, MODERN
from mcpyard.interop.server_state import PendingRequest, ServerConfig, ServerState
from mcpyard.jsonrpc import Json
from mcpyard.streams import Writer
from mcpyard.waiting import within

ANSWER_SECONDS = 5.0
"""How long the server waits for something that a client should do at once."""
SLOW_USER_SECONDS = 6
"""How long a slow user takes over a question. It is more than the 5 seconds at which httpx gives up."""
PIECE_GAP_SECONDS = 0.005
"""The pause between the pieces of one message, so that they arrive one by one."""


def encode_event(name: bytes, data: bytes) -> bytes:
    """Return a server-sent event with one line of data."""
    return ServerSentEvent([data], [b"event: " + name]).encode()


def plain_event(data: bytes) -> Iterable[bytes]:
    """Frame a message as one ordinary event."""
    return [encode_event(b"message", data)]


def object_at(message: Json, key: str) -> Json:
    """Return the JSON object under a key, or an empty one if a client sent anything else there."""
    value = message.get(key)
    return value if isinstance(value, dict) else {}


async def happens_soon(event: asyncio.Event, seconds: float = ANSWER_SECONDS) -> bool:
    """Return whether the event is set in time."""
    with suppress(TimeoutError):
        await within(seconds, event.wait())
    return event.is_set()


class Responder:
    """Answers one HTTP request, in JSON or with an event stream. A scenario's handler is given one."""

    def __init__(
        self,
        request: wire.HttpRequest,
        client: Writer,
        config: ServerConfig,
        state: ServerState,
        run_tool: Callable[["Responder"], Awaitable[Json]],
    ) -> None:
        self.request = request
        self.message = parse_message(request.body)
        self.params = object_at(self.message, "params")
        self.meta = object_at(self.params, "_meta")
        self.state = state
        self.client_left = asyncio.Event()
        self._client = client
        self._config = config
        self._run_tool = run_tool
        self._headers: wire.Headers = []
        self._is_streaming = False
        self._shares_stream = False

    @property
    def is_modern(self) -> bool:
        """Whether the request is in the form of 2026-07-28, which has no `initialize`."""
        if self.message.get("method") == "initialize":
            return False
        if self.meta.get(META_REVISION) is not None:
            return True
        return self.request.header("mcp-protocol-version") == MODERN

    @property
    def session_id(self) -> str:
        return self.request.header("mcp-session-id")

    async def run_tool(self) -> Json:
        """Add the call to the store, and return its result."""
        return await self._run_tool(self)

    # JSON-RPC

    def response_with(self, result: Json) -> Json:
        """Return the response that carries a result, in the form of the request's revision."""
        if self.is_modern:
            result = {"resultType": "complete"} | result
        return jsonrpc.response(self.message.get("id"), jsonrpc.result(result))

    async def send_result(self, result: Json) -> None:
        await self._respond(200, self.response_with(result))

    async def send_error(self, code: int, text: str, status: int = 200, **more: Any) -> None:
        error = jsonrpc.error(code, text, **more)
        await self._respond(status, jsonrpc.response(self.message.get("id"), error))

    async def notify(self, method: str, params: Json | None = None) -> None:
        await self.stream_message(jsonrpc.notification(method, params))

    async def ask(
        self, request_id: Any, method: str, params: Json | None = None, seconds: float = ANSWER_SECONDS
    ) -> None:
        """Send a request, and wait for its response, which goes to `state.responses`."""
        pending = PendingRequest(method)
        self.state.pending[json.dumps(request_id)] = pending
        await self.stream_message(jsonrpc.request(request_id, method, params))
        await happens_soon(pending.answered, seconds)

    # HTTP

    def add_header(self, name: str, value: str) -> None:
        self._headers.append((name, value))

    def send_status(self, status: int) -> None:
        """Answer with a status and no body."""
        self._write(wire.encode_response(status, self._headers, b"", last=True))

    def send_json(self, status: int, body: Json) -> None:
        """Answer with a status and a JSON body."""
        self._write(wire.encode_response(status, self._head("application/json"), _encode(body), last=True))

    def redirect(self, location: str) -> None:
        """Tell the client to send the same request to another address."""
        self.add_header("location", location)
        self.send_status(307)

    def answer_on(self, stream: Writer) -> None:
        """Accept the POST with a 202, and send all else down an old transport's event stream."""
        self.send_status(202)
        self._client = stream
        self._is_streaming = True
        self._shares_stream = True

    async def stream_message(self, message: Json) -> None:
        """Send a message on the event stream, in the scenario's framing."""
        framing = self._config.framing or plain_event
        first_piece, *later_pieces = framing(_encode(message))
        self.stream_bytes(first_piece)
        for piece in later_pieces:
            await asyncio.sleep(PIECE_GAP_SECONDS)
            self.stream_bytes(piece)

    def stream_bytes(self, piece: bytes) -> None:
        """Send bytes on the event stream as they are, and open the stream if need be."""
        if not self._is_streaming:
            self._is_streaming = True
            self._write(wire.encode_response(200, self._head("text/event-stream"), None, last=True))
        self._write(wire.encode_chunk(piece))

    def end_stream(self) -> None:
        """End the event stream, unless other requests share it."""
        if not self._shares_stream:
            self._write(wire.LAST_CHUNK)

    async def _respond(self, status: int, response: Json) -> None:
        wants_stream = self._config.framing is not None and status == 200
        if self._is_streaming or wants_stream:
            await self.stream_message(response)
            self.end_stream()
        else:
            self.send_json(status, response)

    def _head(self, content_type: str) -> wire.Headers:
        return [("content-type", content_type + self._config.content_type_suffix), *self._headers]

    def _write(self, data: bytes) -> None:
        if not self._client.is_closing():
            self._client.write(data)


def _encode(message: Json) -> bytes:
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()
