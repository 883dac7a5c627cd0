"""An exchange on a route that has faults. Other routes never run any of this."""

import asyncio
import secrets
from contextlib import suppress
from http.client import responses

from mcpyard import jsonrpc
from mcpyard.faults import Fault
from mcpyard.gateway import wire
from mcpyard.gateway.exchange import Exchange
from mcpyard.gateway.route import Waiting
from mcpyard.gateway.rules import tool_error
from mcpyard.gateway.wire import Response

STDIO_HEADER = "mcpyard-stdio"
"""Marks the requests of a stdio client, which has no session that could expire."""

_SESSION = "mcp-session-id"


class FaultyExchange(Exchange):
    _held = False

    def client_left(self) -> None:
        if self._held:
            self.task.cancel()  # At once, so that whether a delayed call runs isn't a race.
        else:
            super().client_left()

    async def _forward(self) -> None:
        waiting = self._route.waiting_on(self._request)
        if self._request.header(_SESSION) in self._route.expired_sessions:
            fault: Fault | None = Fault(kind="expired_session")
        else:
            due = [found for each in waiting for found in self._route.rules.faults_due(each.call.tool)]
            fault = next(filter(self._can_strike, due), None)
        if fault is None:
            await super()._forward()
            return
        for each in waiting:  # A batch shares one HTTP exchange, and so one fate.
            each.call.fault = fault.kind
        if fault.applied or fault.kind == "lost_reply":
            await self._run_unheard(waiting)
        await self._strike(fault)

    def _can_strike(self, fault: Fault) -> bool:
        return fault.kind != "expired_session" or bool(self._request.header(_SESSION))

    async def _strike(self, fault: Fault) -> None:
        match fault.kind:
            case "delay":
                await self._hold(fault.seconds)
                await super()._forward()
            case "hang":
                await self._hold(None)
            case "rpc_error":
                self._answer_instead(
                    jsonrpc.error(fault.code, fault.message), "protocol_error", fault.message
                )
            case "tool_error":
                self._answer_instead(tool_error(fault.message), "tool_error", fault.message)
            case "http_status":
                wait = [] if fault.retry_after is None else [("retry-after", str(fault.retry_after))]
                self._status(fault.status, wait)
            case "expired_session":
                self._route.expired_sessions.add(self._request.header(_SESSION))
                self._status(404, [])
            case "stream_end":
                self._end_stream()
            case "cut" | "lost_reply":
                raise wire.HttpError(502, "The connection was cut.")

    async def _hold(self, seconds: float | None) -> None:
        """Wait, but never make the end of the episode wait."""
        self._held = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._route.closing.wait()
            raise wire.HttpError(503, "The episode ended first.")
        self._held = False

    async def _run_unheard(self, waiting: list[Waiting]) -> None:
        """Let the calls run to their end, and keep their answers from the client."""
        withheld = [asyncio.Event() for _ in waiting]
        for each, event in zip(waiting, withheld, strict=True):
            each.withheld = event
        reader, writer = await self._route.upstream.pool.take()
        try:
            writer.write(self._encoded())
            response = await wire.read_response(reader)
            await wire.read_body(reader, response, self._max_answer_bytes)
        finally:
            writer.close()
        if response.status == 202 and self._session in self._route.old_streams:
            for event in withheld:
                await event.wait()

    def _status(self, status: int, headers: wire.Headers) -> None:
        """As a proxy would send it, with a body that isn't JSON-RPC."""
        text = responses.get(status, "Error")
        self._give_up("protocol_error", f"HTTP {status}: {text}")
        self._client.write(
            wire.encode_response(status, [("content-type", "text/plain"), *headers], text.encode())
        )

    def _end_stream(self) -> None:
        self._give_up("unanswered", "The stream ended with no reply.")
        if stream := self._route.old_streams.pop(self._session, None):
            self._client.write(wire.encode_response(202, [], b""))
            stream.write(wire.encode_chunk(b""))
            stream.close()
        else:
            self._client.write(wire.encode_response(200, [("content-type", "text/event-stream")], None))
            self._client.write(wire.encode_chunk(b": working\n\n") + wire.encode_chunk(b""))

    def _headers_for_client(self, response: Response) -> wire.Headers:
        """Our environments keep no sessions, so one that is to expire has to begin here."""
        opens = isinstance(self._body, dict) and self._body.get("method") == "initialize"
        wanted = any(fault.kind == "expired_session" for fault in self._route.rules.faults)
        has_none = response.status == 200 and not response.header(_SESSION)
        if opens and wanted and has_none and not self._request.header(STDIO_HEADER):
            return [*response.headers, (_SESSION, secrets.token_hex(16))]
        return response.headers
