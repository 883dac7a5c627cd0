"""One client's connection: HTTP requests, or a WebSocket that holds a session.

A task and a pair of streams for each would cost as much CPU as the episode. So a message is answered in
the callback that brings it, unless the answer may have to wait for a sandbox.
"""

import asyncio
import re
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs

from pydantic_core import to_json

from mcpyard.access import Access
from mcpyard.bridges.openenv.messages import answer_message, answer_rpc, error_message
from mcpyard.bridges.openenv.pages import page
from mcpyard.bridges.openenv.sessions import Refused, Session, Sessions
from mcpyard.bridges.openenv.websocket import GOING_AWAY, NORMAL, TooLarge, WebSocket
from mcpyard.gateway import wire
from mcpyard.gateway.wire import HttpError, Request

KEEP_ALIVE_SECONDS = 60.0
"""The most that an HTTP connection may take to bring its next request."""
LINGER_SECONDS = 2.0
"""Closing on a client that is still sending resets the connection before it has read the answer."""

_JSON = [("content-type", "application/json")]
_HANDSHAKE = re.compile(rb"GET /ws[ ?].*\r\n\r\n", re.DOTALL)

Work = Coroutine[Any, Any, None]


@dataclass
class Port:
    """What the connections share."""

    sessions: Sessions
    access: Access
    transports: set[asyncio.Transport] = field(default_factory=set)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def start(self, work: Work) -> asyncio.Task[None]:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)
        return task


class HttpConnection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, port: Port) -> None:
        self._port, self._loop = port, asyncio.get_running_loop()
        self._reader = asyncio.StreamReader(loop=self._loop)
        self._serving: asyncio.Task[None] | None = None
        self._drained: asyncio.Event | None = None
        self._refused = False

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._port.transports.add(transport)
        self._reader.set_transport(transport)
        self._deadline = self._loop.call_later(KEEP_ALIVE_SECONDS, transport.abort)

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        self._reader.feed_data(data)
        if self._serving:
            return
        if _HANDSHAKE.fullmatch(data):
            _run_at_once(self._serve())
        else:
            self._serving = self._port.start(self._serve())

    def eof_received(self) -> bool:
        """A client that has stopped sending may still be reading."""
        self._reader.feed_eof()
        return bool(self._serving) and not self._refused

    def connection_lost(self, error: Exception | None) -> None:
        self._port.transports.discard(self._transport)
        self._deadline.cancel()
        self._reader.feed_eof()
        self.resume_writing()

    def pause_writing(self) -> None:
        self._drained = asyncio.Event()

    def resume_writing(self) -> None:
        if self._drained:
            self._drained.set()

    async def _serve(self) -> None:
        sessions = self._port.sessions
        try:
            while (request := await self._receive()).path != "/ws":
                is_rpc = (request.method, request.path) == ("POST", "/mcp")
                self._respond(
                    200, await answer_rpc(sessions, request.body) if is_rpc else page(sessions, request)
                )
                self._close_in(KEEP_ALIVE_SECONDS)
                if self._drained:
                    await self._drained.wait()
                if not request.keep_alive:
                    raise EOFError
            self._transport.set_protocol(SocketConnection(self._port, request, self._transport))
        except HttpError as error:
            self._respond(error.status, {"detail": str(error)}, last=True)
            self._refused = True
            self._close_in(LINGER_SECONDS)
            if not self._transport.is_closing():
                self._transport.resume_reading()
        except BaseException as error:
            self._transport.close()
            if not isinstance(error, wire.BROKEN):
                raise

    async def _receive(self) -> Request:
        request = await wire.read_request(self._reader, b"")
        if refusal := self._port.access.refusal(request.header, public=request.path == "/health"):
            raise HttpError(*refusal)
        if request.path != "/ws":
            request.body = await wire.read_body(self._reader, request, self._port.sessions.max_message_bytes)
        self._deadline.cancel()
        return request

    def _respond(self, status: int, body: Any, *, last: bool = False) -> None:
        if not self._transport.is_closing():
            self._transport.write(wire.encode_response(status, _JSON, _encoded(body), last=last))

    def _close_in(self, seconds: float) -> None:
        self._deadline.cancel()
        self._deadline = self._loop.call_later(seconds, self._transport.abort)


class SocketConnection(asyncio.Protocol):
    """A session that was created over HTTP outlives its WebSocket, and can be joined again."""

    def __init__(self, port: Port, request: Request, transport: asyncio.Transport) -> None:
        self._port, self._transport, self._socket = port, transport, WebSocket(request, transport)
        self._names = parse_qs(request.query).get("session_id") if request.query else None
        self._next: bytes | TooLarge | None = None
        self._answering = self._congested = False
        self._session: Session | None = None
        try:
            self._session = port.sessions.find(self._names[0]) if self._names else port.sessions.create()
        except Refused as refusal:
            # The client reads only after it has sent something, so the socket stays open until then.
            self._socket.send(_encoded(error_message(refusal)))
            asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, transport.abort)
            return
        if self._session.hang_up:
            self._session.hang_up()
        self._session.hang_up = self._hang_up

    def data_received(self, data: bytes) -> None:
        self._socket.feed(data)
        if self._session:
            self._session.hear()
            self._go_on()
        elif self._socket.receive(0) is not None:
            self._socket.close(NORMAL)

    def connection_lost(self, error: Exception | None) -> None:
        self._port.transports.discard(self._transport)
        if session := self._session:
            if session.hang_up == self._hang_up:
                session.hang_up = None
            if not self._names:
                self._port.sessions.close(session)

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._go_on()

    def _go_on(self) -> None:
        """Answer what has arrived, in order. Pings are answered even while a sandbox keeps us waiting."""
        while (session := self._session) and not (self._congested or self._transport.is_closing()):
            if self._next is None:
                self._next = self._socket.receive(session.max_message_bytes)
            if self._next is None or self._answering:
                break
            answering, self._next = self._answer(session, self._next), None
            if self._port.sessions.may_wait:
                self._answering = True
                self._port.start(answering).add_done_callback(self._answered)
            else:
                _run_at_once(answering)
        if self._transport.is_closing():
            return
        if self._congested or self._next is not None:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    async def _answer(self, session: Session, message: bytes | TooLarge) -> None:
        if isinstance(message, TooLarge):
            self._socket.send(_encoded(error_message(Refused(str(message)))))
        elif answer := await answer_message(session, message):
            self._socket.send(_encoded(answer))
        else:
            self._socket.close(NORMAL)

    def _answered(self, task: asyncio.Task[None]) -> None:
        self._answering = False
        if task.cancelled() or task.exception():
            self._transport.close()
        if not task.cancelled():
            task.result()
            self._go_on()

    def _hang_up(self) -> None:
        self._socket.close(GOING_AWAY, "The session was closed, or it expired.")


def _run_at_once(work: Work) -> None:
    """Run a coroutine that has nothing to wait for."""
    for _ in work.__await__():
        raise AssertionError("it waited after all")


def _encoded(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="strings")
