"""One HTTP request from the agent: checked, recorded, forwarded, and answered byte for byte."""

import asyncio
import math
from contextlib import AbstractAsyncContextManager
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json, to_json

from mcpyard import jsonrpc
from mcpyard.calls import CALL_HEADER, Outcome
from mcpyard.gateway import wire
from mcpyard.gateway.events import EventParser, ServerSentEvent
from mcpyard.gateway.messages import is_request, messages_in, tool_and_arguments
from mcpyard.gateway.route import PendingCall, Route
from mcpyard.gateway.rules import refusal_answer
from mcpyard.gateway.wire import HttpError, HttpRequest, HttpResponse
from mcpyard.rules import Refusal
from mcpyard.streams import Writer

ABANDONED_SECONDS = 1.0
"""A call whose client has gone gets this long to finish, so that its outcome isn't a race."""
ENVELOPE_BYTES = 2**18
"""How far a response may exceed the limit on a result. It is room for the envelope, or a list of tools."""

# Host and Origin were checked here, and a compressed answer could not be recorded.
_NOT_FORWARDED = {"host", "origin", "accept-encoding", CALL_HEADER}


class Exchange:
    """One request and its response. It runs in a task of its own, which starts at once."""

    def __init__(self, route: Route, request: HttpRequest, client: Writer) -> None:
        self._route = route
        self._request = request
        self._client = route.response_writer(request, client)
        self._body: Any = None
        self._session = route.session_of(request)
        self._max_response_bytes = route.rules.limits.result_bytes + ENVELOPE_BYTES
        self._is_streaming = False

        self.task = asyncio.create_task(self._run())
        route.track(self.task, request)

    def client_left(self) -> None:
        """Pass the disconnect on, which since 2026-07-28 is how a request is cancelled."""
        if self._route.patience == math.inf and self._route.pending_in(self._request):
            return  # The call ends by itself. A timer here would make its record depend on other episodes.

        is_stream = self._is_streaming or self._request.method == "GET"
        delay = 0 if is_stream else ABANDONED_SECONDS
        asyncio.get_running_loop().call_later(delay, self.task.cancel)

    async def _run(self) -> None:
        """Answer the request. On a failure, cut the connection: an error reply would say nothing changed."""
        is_complete = False
        try:
            await self._answer()
            await self._client.drain()
            is_complete = True
        except HttpError as error:
            self._end_calls("unanswered", str(error))
        except (OSError, EOFError):
            self._end_calls("unanswered", "The connection broke.")
        except asyncio.CancelledError:
            self._end_calls("unanswered", "The client left first.")
            raise
        finally:
            if not is_complete or not self._request.keep_alive:
                self._client.close()

    async def _answer(self) -> None:
        if self._admit():
            with self._route.waiting_for_environment(self._request):
                await self._forward()

    # Checking the request

    def _admit(self) -> bool:
        """Return whether the request may be forwarded. If it may not, answer it here."""
        if not self._request.body:
            return True

        try:
            self._body = from_json(self._request.body)
        except ValueError as error:
            # What we can't read we can't hold to the rules, so it is never forwarded.
            self._route.refuse_unreadable(f"Not valid JSON: {error}.")
            self._client.write(error_response(400, jsonrpc.PARSE_ERROR, f"Parse error: {error}"))
            return False

        refusal = self._record_calls()
        if refusal is not None:
            self._answer_instead(refusal_answer(refusal), "refused", refusal.reason)
            return False
        if self._route.rules.is_exhausted:
            self._client.write(error_response(410, jsonrpc.INVALID_REQUEST, "The episode is over."))
            return False
        return True

    def _record_calls(self) -> Refusal | None:
        """Record and count each tool call in the request. Return the last refusal, if there is one."""
        route = self._route
        last_refusal = None
        for message in messages_in(self._body):
            if message.get("method") == "tools/list":
                route.has_listed_tools = True
            if message.get("method") == "notifications/cancelled":
                route.stop_waiting(self._session)
            if message.get("method") != "tools/call" or route.rules.is_exhausted:
                continue

            tool, arguments = tool_and_arguments(message)
            call = route.recorder.begin(tool, arguments)
            pending = PendingCall(call, message.get("id"), self._request, self._session, is_request(message))
            route.add_pending(pending)
            refusal = route.rules.charge(tool)
            if refusal is not None:
                last_refusal = refusal
        return last_refusal

    def _answer_instead(self, answer: jsonrpc.Json, outcome: Outcome, reason: str) -> None:
        """Give each call in the request this answer, in place of the environment's."""
        pending_calls = self._route.pending_in(self._request)
        responses = [jsonrpc.response(pending.request_id, answer) for pending in pending_calls]
        self._end_calls(outcome, reason)
        self._send_responses(responses)

    def _send_responses(self, responses: list[jsonrpc.Json]) -> None:
        """Send responses of the gateway's own, in the way that the client expects the environment's."""
        legacy_stream = self._route.legacy_streams.get(self._session)
        if legacy_stream is not None:
            events = [ServerSentEvent([to_json(response)]).encode() for response in responses]
            legacy_stream.write(wire.encode_chunk(b"".join(events)))
            self._client.write(wire.encode_response(202, [], b""))
        elif isinstance(self._body, list):
            self._client.write(_json_response(200, responses))
        else:
            self._client.write(_json_response(200, responses[0]))

    def _end_calls(self, outcome: Outcome, reason: str) -> None:
        self._route.end_pending(self._request, outcome, reason)

    # Forwarding

    async def _forward(self) -> None:
        """Send the request to the environment, and pass its response on to the client."""
        async with self._send_upstream() as response:
            if self._request.method == "HEAD":
                self._client.write(wire.encode_response(response.status, response.headers, b""))
            elif response.is_event_stream:
                await self._relay_events(response)
            else:
                await self._relay_body(response)

    def _send_upstream(self) -> AbstractAsyncContextManager[HttpResponse]:
        """Send the request on, with the number of its first call in a header."""
        request = self._request
        headers = [(name, value) for name, value in request.headers if name not in _NOT_FORWARDED]
        if pending_calls := self._route.pending_in(request):
            headers.append((CALL_HEADER, str(pending_calls[0].call.number)))

        target = self._route.upstream_path
        if request.query:
            target += f"?{request.query}"
        return self._route.upstream.request(request.method, target, headers, request.body)

    def _headers_for_client(self, response: HttpResponse) -> wire.Headers:
        return response.headers

    async def _relay_body(self, response: HttpResponse) -> None:
        """Pass on a response that isn't a stream. A call that it doesn't answer has failed."""
        body = await response.body.read(self._max_response_bytes)
        headers = self._headers_for_client(response)
        self._client.write(wire.encode_response(response.status, headers, self._inspect(body)))

        answers_come_later = response.status == 202
        if answers_come_later:
            self._route.pause_until_answered(self._request)
        else:
            excerpt = body[:200].decode(errors="replace")
            self._end_calls("protocol_error", f"HTTP {response.status}: {excerpt}")

    async def _relay_events(self, response: HttpResponse) -> None:
        """Pass on an event stream as it arrives."""
        self._is_streaming = True
        self._client.write(wire.encode_response(response.status, self._headers_for_client(response), None))

        # Bytes pass as they come, unless the rules may have to edit an event or add one between two others.
        sends_whole_events = self._route.rules.tools is not None or self._request.method == "GET"
        parser = EventParser(self._max_response_bytes)
        try:
            async for piece in response.body.stream():
                events = [self._inspect_event(event) for event in parser.feed(piece)]
                data = piece
                if sends_whole_events:
                    data = b"".join(event.encode() for event in events)
                if data:
                    self._client.write(wire.encode_chunk(data))
                    with self._route.clock.charged():  # A client that doesn't read is not waiting for us.
                        await self._client.drain()
            self._client.write(wire.LAST_CHUNK)
        finally:
            if self._route.legacy_streams.get(self._session) is self._client:
                del self._route.legacy_streams[self._session]
                self._route.stop_waiting(self._session)

    def _inspect_event(self, event: ServerSentEvent) -> ServerSentEvent:
        """Record what an event says, and return the event as the agent may see it."""
        if event.name == b"endpoint":  # A 2024-11-05 server opens a session with this.
            self._session = urlsplit(event.data.decode("latin-1")).query
            self._route.legacy_streams[self._session] = self._client
            return event
        if event.name != b"message" or not event.data:
            return event

        data = self._inspect(event.data)
        if not data:
            return ServerSentEvent()
        return ServerSentEvent(data.split(b"\n"), event.other_lines)

    def _inspect(self, data: bytes) -> bytes:
        """Record the answers in a body, and return the body as the agent may see it: empty if withheld."""
        try:
            body = from_json(data)
        except ValueError:
            return data

        is_edited = False
        for message in messages_in(body):
            if not self._route.observe(message, self._request, self._session):
                return b""
            if self._route.rules.hide_tools(message):
                is_edited = True
        return to_json(body) if is_edited else data


def error_response(status: int, code: int, text: str, *, last: bool = False) -> bytes:
    """Return an HTTP response with a JSON-RPC error that belongs to no particular request."""
    return _json_response(status, jsonrpc.response(None, jsonrpc.error(code, text)), last=last)


def _json_response(status: int, value: Any, *, last: bool = False) -> bytes:
    body = to_json(value, inf_nan_mode="null")
    return wire.encode_response(status, [("content-type", "application/json")], body, last=last)
