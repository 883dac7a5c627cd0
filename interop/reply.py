"""One request in the stage's hands, and the ways of answering it."""

import asyncio
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mcpyard.gateway import wire
from mcpyard.gateway.wire import HttpRequest
from mcpyard.interop.scenario import META, MODERN, Json
from mcpyard.streams import Writer
from mcpyard.waiting import within

if TYPE_CHECKING:
    pass

ANSWER_SECONDS = 5.0
"""How long the server waits for something that a client should do at once."""


def plain_event(data: bytes) -> Iterable[bytes]:
    return [b"event: message\ndata: %b\n\n" % data]


class Reply:
    def __init__(self, stage: "ScenarioServer", request: HttpRequest, message: Json, client: Writer) -> None:
        self.stage, self.request, self.message, self._client = stage, request, message, client
        self.params: Json = message["params"] if isinstance(message.get("params"), dict) else {}
        self.meta: Json = self.params["_meta"] if isinstance(self.params.get("_meta"), dict) else {}
        named = self.meta.get(f"{META}protocolVersion")
        self.modern = named is not None or request.header("mcp-protocol-version") == MODERN
        self.headers: wire.Headers = []
        self.left = asyncio.Event()
        self._streaming = self._shared = False

    def move_to(self, stream: Writer) -> None:
        """On the old transport a POST is only accepted, and all else goes down the session's stream."""
        self.status(202)
        self._client, self._streaming, self._shared = stream, True, True

    async def run(self) -> Json:
        """Store the call, and give its result."""
        return await self.stage.run(self)

    async def finish(self, result: Json) -> None:
        await self._respond(200, result={"resultType": "complete"} | result if self.modern else result)

    async def fail(self, code: int, text: str, status: int = 200, **more: Any) -> None:
        await self._respond(status, error={"code": code, "message": text, **more})

    async def notify(self, method: str, **params: Any) -> None:
        await self.send({"method": f"notifications/{method}"} | ({"params": params} if params else {}))

    async def ask(self, number: Any, method: str, **params: Any) -> None:
        """Send a request and wait for its response, which the stage keeps under the method's name."""
        asked = self.stage.asked[json.dumps(number)] = method, asyncio.Event()
        await self.send({"id": number, "method": method} | ({"params": params} if params else {}))
        await soon(asked[1])

    async def send(self, message: Json) -> None:
        for index, piece in enumerate((self.stage.server.frame or plain_event)(encoded(message))):
            await asyncio.sleep(0.005 * bool(index))  # So that the pieces arrive one by one.
            self.stream(piece)

    def stream(self, piece: bytes) -> None:
        if not self._streaming:
            self._streaming = True
            self._write(wire.encode_response(200, self._head("text/event-stream"), None, last=True))
        self._write(wire.encode_chunk(piece))

    def end_stream(self) -> None:
        if not self._shared:
            self._write(wire.encode_chunk(b""))

    def status(self, status: int) -> None:
        self._write(wire.encode_response(status, self.headers, b"", last=True))

    async def _respond(self, status: int, **half: Json) -> None:
        message = {"id": self.message.get("id"), **half}
        if self._streaming or (self.stage.server.frame and status == 200):
            await self.send(message)
            self.end_stream()
        else:
            head = self._head("application/json")
            self._write(wire.encode_response(status, head, encoded(message), last=True))

    def _head(self, content_type: str) -> wire.Headers:
        return [("content-type", content_type + self.stage.server.type_suffix), *self.headers]

    def _write(self, data: bytes) -> None:
        if not self._client.is_closing():
            self._client.write(data)


def encoded(message: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, separators=(",", ":")).encode()


async def soon(event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        await within(ANSWER_SECONDS, event.wait())
    return event.is_set()
