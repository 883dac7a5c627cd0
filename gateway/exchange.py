"""One HTTP request from the agent: checked, recorded, forwarded, and answered byte for byte."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json, to_json

from mcpyard import jsonrpc
from mcpyard.calls import CALL_HEADER, Outcome
from mcpyard.gateway import wire
from mcpyard.gateway.events import Event, EventParser
from mcpyard.gateway.route import Route, Waiting
from mcpyard.gateway.rules import refusal_answer
from mcpyard.gateway.wire import Request, Response
from mcpyard.streams import Writer

ABANDONED_SECONDS = 1.0
"""A call whose client has gone gets this long to land, so that its fate isn't a race."""

_JSON = [("content-type", "application/json")]
# Host and Origin were checked here, and a compressed answer could not be recorded.
_NOT_FORWARDED = {"host", "origin", "accept-encoding", CALL_HEADER}


class Exchange:
    def __init__(self, route: Route, request: Request, client: Writer) -> None:
        self._route, self._request = route, request
        self._client = route.transcript.tap(request, client) if route.transcript else client
        self._body: Any = None
        self._session = request.header("mcp-session-id") or request.query
        self._streaming = False
        self.task = asyncio.create_task(self._run())
        route.exchanges[self.task] = request
        self.task.add_done_callback(route.exchanges.pop)

    def client_left(self) -> None:
        """Pass the disconnect on, which since 2026-07-28 is how a request is cancelled."""
        delay = 0 if self._streaming or self._request.method == "GET" else ABANDONED_SECONDS
        asyncio.get_running_loop().call_later(delay, self.task.cancel)

    async def _run(self) -> None:
        whole = False
        try:
            if self._admit():
                await self._forward()
            await self._client.drain()
            whole = True
        except wire.BROKEN as error:
            # No error reply: it would say that nothing changed, and we don't know that.
            self._give_up(
                "unanswered", str(error) if isinstance(error, wire.HttpError) else "The connection broke."
            )
        except asyncio.CancelledError:
            self._give_up("unanswered", "The client left first.")
            raise
        finally:
            if not whole or not self._request.keep_alive:
                self._client.close()

    def _admit(self) -> bool:
        """Record each call in the request. If the rules refuse one, answer here and return False."""
        route, request = self._route, self._request
        if not request.body:
            return True
        try:
            body = self._body = from_json(request.body)
        except ValueError as error:
            # What we can't read we can't hold to the rules, so it is never forwarded.
            refuse_unread(route, f"Not valid JSON: {error}.")
            self._reply(400, {"jsonrpc": "2.0", "id": None, **jsonrpc.error(-32700, f"Parse error: {error}")})
            return False
        refusal = None
        for message in body if isinstance(body, list) else [body]:
            if (
                isinstance(message, dict)
                and message.get("method") == "tools/call"
                and not route.rules.exhausted.is_set()
            ):
                params = message["params"] if isinstance(message.get("params"), dict) else {}
                tool = params["name"] if isinstance(params.get("name"), str) else ""
                call = route.recorder.begin(tool, params.get("arguments") or {})
                route.waiting.append(Waiting(call, message.get("id"), request, self._session))
                refusal = route.rules.charge(tool) or refusal
        if refusal is None and route.rules.exhausted.is_set():
            self._reply(410, {"jsonrpc": "2.0", "id": None, **jsonrpc.error(-32600, "The episode is over.")})
        elif refusal:
            self._answer_instead(refusal_answer(refusal), "refused", refusal.reason)
        return refusal is None and not route.rules.exhausted.is_set()

    def _answer_instead(self, answer: dict[str, Any], outcome: Outcome, reason: str) -> None:
        waiting = self._route.waiting_on(self._request)
        answers = [{"jsonrpc": "2.0", "id": each.request_id, **answer} for each in waiting]
        self._give_up(outcome, reason)
        if stream := self._route.old_streams.get(self._session):
            stream.write(wire.encode_chunk(b"".join(Event([to_json(a)], []).encode() for a in answers)))
            self._client.write(wire.encode_response(202, [], b""))
        else:
            self._reply(200, answers if isinstance(self._body, list) else answers[0])

    def _encoded(self) -> bytes:
        request, upstream = self._request, self._route.upstream
        headers = [("host", upstream.pool.host), *(h for h in request.headers if h[0] not in _NOT_FORWARDED)]
        if waiting := self._route.waiting_on(request):
            headers.append((CALL_HEADER, str(waiting[0].call.number)))
        target = f"{upstream.path}?{request.query}" if request.query else upstream.path
        return wire.encode_request(request.method, target, headers, request.body)

    async def _forward(self) -> None:
        request, upstream = self._request, self._route.upstream
        reader, writer = stream = await upstream.pool.take()
        reusable = False
        try:
            writer.write(self._encoded())
            response = await wire.read_response(reader)
            if request.method == "HEAD":
                self._client.write(wire.encode_response(response.status, response.headers, b""))
                return
            if response.header("content-type").lower().startswith("text/event-stream"):
                await self._relay_events(reader, response)
            else:
                self._relay_whole(await wire.read_body(reader, response, self._max_answer_bytes), response)
            reusable = response.keep_alive
        finally:
            upstream.pool.give_back(stream, reusable=reusable)

    @property
    def _max_answer_bytes(self) -> int:
        """The limit is on a result. The rest is room for its envelope, and for a list of tools."""
        return self._route.rules.limits.result_bytes + 2**18

    def _headers_for_client(self, response: Response) -> wire.Headers:
        return response.headers

    def _relay_whole(self, body: bytes, response: Response) -> None:
        headers = self._headers_for_client(response)
        self._client.write(wire.encode_response(response.status, headers, self._inspect(body)))
        if response.status != 202:
            self._give_up("protocol_error", f"HTTP {response.status}: {body[:200].decode(errors='replace')}")

    async def _relay_events(self, reader: asyncio.StreamReader, response: Response) -> None:
        self._streaming = True
        self._client.write(wire.encode_response(response.status, self._headers_for_client(response), None))
        parser = EventParser(self._max_answer_bytes)
        # Bytes pass as they come, unless the rules may have to edit an event or add one between two others.
        whole_events = self._route.rules.tools is not None or self._request.method == "GET"
        try:
            async for piece in wire.stream_body(reader, response):
                events = [self._inspect_event(event) for event in parser.feed(piece)]
                if sent := b"".join(event.encode() for event in events) if whole_events else piece:
                    self._client.write(wire.encode_chunk(sent))
                    await self._client.drain()
            self._client.write(wire.encode_chunk(b""))
        finally:
            if self._route.old_streams.get(self._session) is self._client:
                del self._route.old_streams[self._session]

    def _inspect_event(self, event: Event) -> Event:
        if event.name == b"endpoint":
            self._session = urlsplit(event.data.decode("latin-1")).query
            self._route.old_streams[self._session] = self._client
        elif event.name == b"message" and event.data_lines:
            data = self._inspect(event.data)
            return Event(data.split(b"\n"), event.other_lines) if data or not event.data else Event([], [])
        return event

    def _inspect(self, data: bytes) -> bytes:
        """Record the answers in a body or an event, and return it as the agent may see it."""
        try:
            body = from_json(data)
        except ValueError:
            return data
        edited = False
        for message in body if isinstance(body, list) else [body]:
            if not self._route.observe(message, self._request, self._session):
                return b""
            edited |= self._route.rules.hide_tools(message)
        return to_json(body) if edited else data

    def _give_up(self, outcome: Outcome, reason: str) -> None:
        for waiting in self._route.waiting_on(self._request):
            self._route.waiting.remove(waiting)
            self._route.recorder.end(waiting.call, outcome, reason)

    def _reply(self, status: int, body: Any) -> None:
        self._client.write(wire.encode_response(status, _JSON, to_json(body, inf_nan_mode="null")))


def refuse_unread(route: Route, reason: str) -> None:
    """A request that couldn't be read may have been a call, so it is counted and recorded as one."""
    if not route.closed and not route.rules.exhausted.is_set():
        route.rules.charge(None)
        route.recorder.end(route.recorder.begin("", {}), "refused", reason)
