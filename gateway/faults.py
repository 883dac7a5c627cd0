"""An exchange on a route that has faults. Other routes never run any of this."""

import asyncio
import math
import secrets
from http.client import responses

from mcpyard import jsonrpc
from mcpyard.calls import IMPATIENT_HEADER
from mcpyard.faults import Fault
from mcpyard.gateway import wire
from mcpyard.gateway.exchange import Exchange
from mcpyard.gateway.route import SESSION_HEADER, PendingCall
from mcpyard.gateway.rules import tool_error
from mcpyard.gateway.wire import HttpError, HttpResponse
from mcpyard.waiting import race

STDIO_HEADER = "mcpyard-stdio"
"""Marks the requests of a stdio client, which has no session that could expire."""
PATIENCE_SECONDS = 30.0
"""How long our own agents wait for a call that a fault holds up."""


class FaultyExchange(Exchange):
    """An exchange that injects the task's faults, each when its turn comes."""

    _is_held = False

    def client_left(self) -> None:
        if self._is_held:
            self.task.cancel()  # At once, so that whether a delayed call runs isn't a race.
        else:
            super().client_left()

    async def _forward(self) -> None:
        pending_calls = self._route.pending_in(self._request)
        fault = self._choose_fault(pending_calls)
        if fault is None:
            await super()._forward()
            return

        for pending in pending_calls:  # A batch shares one HTTP exchange, and so one fault.
            self._route.recorder.note_fault(pending.call, fault)
        if fault.applied or fault.kind == "lost_reply":
            await self._run_and_withhold(pending_calls)
        await self._inject(fault)

    def _choose_fault(self, pending_calls: list[PendingCall]) -> Fault | None:
        """Count the request's calls, and return the first fault that is due and can apply to this client."""
        session = self._request.header(SESSION_HEADER)
        if session in self._route.expired_sessions:
            return Fault(kind="expired_session")

        due = []
        for pending in pending_calls:
            due += self._route.rules.faults_due(pending.call.tool)
        for fault in due:
            if session or fault.kind != "expired_session":
                return fault
        return None

    async def _inject(self, fault: Fault) -> None:
        """Give the client what the fault describes."""
        match fault.kind:
            case "delay":
                await self._delay(fault.seconds)
            case "hang":
                await self._delay(math.inf)
            case "rpc_error":
                answer = jsonrpc.error(fault.code, fault.message)
                self._answer_instead(answer, "protocol_error", fault.message)
            case "tool_error":
                self._answer_instead(tool_error(fault.message), "tool_error", fault.message)
            case "http_status":
                self._send_status(fault.status, fault.retry_after)
            case "expired_session":
                self._route.expired_sessions.add(self._request.header(SESSION_HEADER))
                self._send_status(404)
            case "stream_end":
                self._end_stream()
            case "cut" | "lost_reply":
                raise HttpError(502, "The connection was cut.")

    async def _delay(self, seconds: float) -> None:
        """Forward the request after a delay. Our own agents get an error after `PATIENCE_SECONDS`."""
        if self._request.header(IMPATIENT_HEADER) and seconds >= PATIENCE_SECONDS:
            await self._hold(PATIENCE_SECONDS)
            reason = f"There was no answer in {PATIENCE_SECONDS:g} seconds."
            self._answer_instead(jsonrpc.error(jsonrpc.INTERNAL_ERROR, reason), "unanswered", reason)
            return
        await self._hold(None if seconds == math.inf else seconds)
        await super()._forward()

    async def _hold(self, seconds: float | None) -> None:
        """Wait for some seconds, or for ever. If the episode ends meanwhile, cut the connection."""
        self._is_held = True
        try:
            async with asyncio.timeout(seconds):
                with self._route.clock.charged():
                    await self._route.closing.wait()
        except TimeoutError:
            self._is_held = False
        else:
            raise HttpError(503, "The episode ended first.")

    async def _run_and_withhold(self, pending_calls: list[PendingCall]) -> None:
        """Let the calls run to their end, and keep their answers from the client."""
        arrivals = [pending.withhold_answer() for pending in pending_calls]
        async with self._send_upstream() as response:
            await response.body.read(self._max_response_bytes)

        answers_come_later = response.status == 202 and self._session in self._route.legacy_streams
        if answers_come_later:
            for arrival in arrivals:
                await race(arrival.wait(), self._route.closing.wait())

    def _send_status(self, status: int, retry_after: int | None = None) -> None:
        """Send an HTTP error as a proxy would, with a body that isn't JSON-RPC."""
        text = responses.get(status, "Error")
        self._end_calls("protocol_error", f"HTTP {status}: {text}")

        headers = [("content-type", "text/plain")]
        if retry_after is not None:
            headers.append(("retry-after", str(retry_after)))
        self._client.write(wire.encode_response(status, headers, text.encode()))

    def _end_stream(self) -> None:
        """End the event stream that should have carried the answer."""
        self._end_calls("unanswered", "The stream ended with no reply.")

        legacy_stream = self._route.legacy_streams.pop(self._session, None)
        if legacy_stream is not None:
            self._client.write(wire.encode_response(202, [], b""))
            legacy_stream.write(wire.LAST_CHUNK)
            legacy_stream.close()
            self._route.stop_waiting(self._session)
        else:
            self._client.write(wire.encode_response(200, [("content-type", "text/event-stream")], None))
            self._client.write(wire.encode_chunk(b": working\n\n") + wire.LAST_CHUNK)

    def _headers_for_client(self, response: HttpResponse) -> wire.Headers:
        """Add a session id to the handshake if a session is to expire. Our environments keep no sessions."""
        is_handshake = isinstance(self._body, dict) and self._body.get("method") == "initialize"
        needs_session = any(fault.kind == "expired_session" for fault in self._route.rules.faults)
        lacks_session = response.status == 200 and not response.header(SESSION_HEADER)
        if is_handshake and needs_session and lacks_session and not self._request.header(STDIO_HEADER):
            return [*response.headers, (SESSION_HEADER, secrets.token_hex(16))]
        return response.headers
