"""One episode's route through the gateway, and its calls that still wait for an answer."""

import asyncio
from collections.abc import Awaitable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from mcpyard.calls import Call, Outcome, Reply
from mcpyard.clock import AgentClock, awake_timeout
from mcpyard.gateway.pool import pool_for
from mcpyard.gateway.recorder import Recorder
from mcpyard.gateway.rules import RouteRules
from mcpyard.gateway.wire import HttpRequest
from mcpyard.gateway.wire_log import WireLog
from mcpyard.interfaces import FinalState
from mcpyard.jsonrpc import Json
from mcpyard.lost_requests import lost_request_error
from mcpyard.relaying import BASE_PATH, Relay
from mcpyard.rules import GRACE_CALLS
from mcpyard.streams import Endpoint, Writer
from mcpyard.task import Task

SESSION_HEADER = "mcp-session-id"

PAUSED_REQUESTS_PER_CALL = 10
"""A client may shake hands and list the tools for each call. Beyond that, its requests are on its clock."""


@dataclass(eq=False, slots=True)
class PendingCall:
    """A tool call that has no answer yet."""

    call: Call
    request_id: Any
    request: HttpRequest
    session: str
    expects_answer: bool
    """Whether the server owes it an answer. A malformed or cancelled call may never get one."""
    withheld: asyncio.Event | None = None
    pause: ExitStack = field(default_factory=ExitStack)
    """Holds the agent's clock while the answer is due on a 2024-11-05 client's event stream."""

    def withhold_answer(self) -> asyncio.Event:
        """Keep the answer from the client, as a fault does. Return an event that is set when it has come."""
        self.withheld = asyncio.Event()
        return self.withheld

    def is_answered_by(self, response: Json, request: HttpRequest, session: str) -> bool:
        """Return whether a response, which came back for `request`, answers this call.

        Ids repeat, so the id alone doesn't say. An answer may also come on a later GET of the same session.
        """
        is_session_stream = request.method == "GET" and session == self.session
        came_this_way = request is self.request or is_session_stream
        return came_this_way and response.get("id") == self.request_id


class RouteConversation(Protocol):
    """What the gateway asks of an episode's conversation. A failure of that raises `YardError`."""

    offers_tool: bool
    """Whether the agent talks to the user through `message_user`."""

    async def before_call(self) -> None: ...

    async def message_user(self, arguments: Any) -> Reply: ...

    async def wait(self, arguments: Any) -> Reply: ...


class Route:
    """What the gateway knows of one episode: where its tools are, its rules and its record."""

    def __init__(self, token: str, endpoint: Endpoint, task: Task, recorder: Recorder) -> None:
        self.path = f"/{token}/mcp"
        self.relay_path = f"/{token}{BASE_PATH}"
        self.relay: Relay | None = None
        """What answers the requests below `relay_path`, if the agent has a model."""
        self.upstream = pool_for(endpoint)
        self.upstream_path = endpoint.path
        self.patience = endpoint.patience
        self.rules = RouteRules(task)
        self.recorder = recorder
        self.clock = AgentClock()
        self.conversation: RouteConversation | None = None
        self.has_listed_tools = False
        self.closing = asyncio.Event()
        self.expired_sessions: set[str] = set()
        self.legacy_streams: dict[str, Writer] = {}
        """By session, the event streams of 2024-11-05 clients, which read every answer from there."""
        self._wire_log: WireLog | None = None
        self._pauses_left = PAUSED_REQUESTS_PER_CALL * (task.limits.calls + GRACE_CALLS)
        self._progress = asyncio.Event()
        self._pending: list[PendingCall] = []
        self._exchanges: dict[asyncio.Task[None], HttpRequest] = {}

    @property
    def closed(self) -> bool:
        return self.closing.is_set()

    def is_for_relay(self, request: HttpRequest) -> bool:
        return self.relay is not None and request.path.startswith(f"{self.relay_path}/")

    def session_of(self, request: HttpRequest) -> str:
        """Return the session that a request belongs to. A 2024-11-05 client names it in the query."""
        if request.query in self.legacy_streams:  # The server then ignores the header.
            return request.query
        return request.header(SESSION_HEADER) or request.query

    def start_wire_log(self) -> WireLog:
        """Log the HTTP exchanges from now on, and return the log."""
        self._wire_log = WireLog()
        return self._wire_log

    def response_writer(self, request: HttpRequest, client: Writer) -> Writer:
        """Return where to write a request's response: to the client, through the wire log if there is one."""
        if self._wire_log is None:
            return client
        return self._wire_log.tap(request, client)

    def track(self, exchange: asyncio.Task[None], request: HttpRequest) -> None:
        """Remember a running exchange, so that `close` can wait for it or cancel it."""
        self._exchanges[exchange] = request
        exchange.add_done_callback(self._untrack)

    def waiting_for_environment(self, request: HttpRequest) -> AbstractContextManager[None]:
        """Return a context that pauses the agent's clock while a POST is forwarded.

        Requests without a tool call get only so many pauses, or a flood of them would stop the clock.
        """
        if request.method != "POST":  # A GET opens a stream, which may last for the whole episode.
            return nullcontext()
        if self.pending_in(request):
            return self.clock.paused()
        if self._pauses_left == 0:
            return nullcontext()
        self._pauses_left -= 1
        return self.clock.paused()

    def pause_until_answered(self, request: HttpRequest) -> None:
        """Pause the agent's clock until a request's calls are answered on its session's event stream."""
        if request.query not in self.legacy_streams:
            return
        for pending in self.pending_in(request):
            if pending.expects_answer:
                pending.pause.enter_context(self.clock.paused())

    def stop_waiting(self, session: str) -> None:
        """Let the clock run again for a session whose calls may never be answered."""
        for pending in self._pending:
            if pending.session == session:
                pending.expects_answer = False
                pending.pause.close()
        self._progress.set()

    def add_pending(self, pending: PendingCall) -> None:
        self._pending.append(pending)

    def pending_in(self, request: HttpRequest) -> list[PendingCall]:
        """Return the calls of a request that have no answer yet."""
        return [pending for pending in self._pending if pending.request is request]

    def end_pending(self, request: HttpRequest, outcome: Outcome, reason: str) -> None:
        """Record that the calls of a request will get no answer from the environment."""
        for pending in self.pending_in(request):
            self._remove(pending)
            self.recorder.end(pending.call, outcome, reason)

    def refuse_unreadable(self, reason: str) -> None:
        """Count and record a request that couldn't be read. It may have been a call."""
        if self.closed or self.rules.is_exhausted:
            return
        self.rules.charge(None)
        call = self.recorder.begin("", {})
        self.recorder.end(call, "refused", reason)

    def observe(self, message: Json, request: HttpRequest, session: str) -> bool:
        """Record a server's message if it answers a call, and return whether the client may have it."""
        pending = self._call_answered_by(message, request, session)
        if pending is None:
            return True
        if pending.withheld is not None:
            pending.withheld.set()
            return False

        self._remove(pending)
        self.recorder.answer(pending.call, message)
        if pending.call.outcome == "input_required":
            self.rules.refund()
        return True

    async def until_idle(self) -> None:
        """Wait until no call is owed an answer."""
        while any(pending.expects_answer for pending in self._pending):
            self._progress.clear()
            await self._progress.wait()

    async def close(self) -> None:
        """Take no more requests, let calls in flight finish, and record the rest as unanswered."""
        self.closing.set()

        if self._has_calls_in_flight():
            with suppress(TimeoutError):
                async with awake_timeout(self.patience):
                    while self._has_calls_in_flight():
                        self._progress.clear()
                        await self._progress.wait()

        remaining = list(self._exchanges)
        for exchange in remaining:
            exchange.cancel()
        if remaining:
            await asyncio.wait(remaining)

        for pending in self._pending:
            self.recorder.end(pending.call, "unanswered", "The episode ended first.")
        self._pending.clear()
        self._progress.set()
        self.upstream.close()

    async def final_state(self, finishing: Awaitable[FinalState]) -> FinalState:
        """Await the end of the state, which brings the last effects, and then report the last calls.

        Raise `PermanentError` if a request was lost although the environment was alive.
        """
        try:
            final = await finishing
            self.recorder.attach(final.effects)
        finally:
            await self.recorder.flush()

        if self.upstream.failure is not None and final.fatal_tool is None:
            raise lost_request_error(self.upstream.failure)
        return final

    def _has_calls_in_flight(self) -> bool:
        return any(self.pending_in(request) for request in self._exchanges.values())

    def _untrack(self, exchange: asyncio.Task[None]) -> None:
        del self._exchanges[exchange]
        self._progress.set()

    def _remove(self, pending: PendingCall) -> None:
        self._pending.remove(pending)
        self._progress.set()
        pending.pause.close()

    def _call_answered_by(self, message: Json, request: HttpRequest, session: str) -> PendingCall | None:
        if "method" in message:  # A request or a notification.
            return None
        for pending in self._pending:
            if pending.is_answered_by(message, request, session):
                return pending
        return None
