"""One episode's way through the gateway, and the calls that still wait for an answer on it."""

import asyncio
from dataclasses import dataclass
from typing import Any

from mcpyard.calls import Call
from mcpyard.gateway.pool import Pool
from mcpyard.gateway.recorder import Recorder
from mcpyard.gateway.rules import RouteRules
from mcpyard.gateway.transcript import Transcript
from mcpyard.gateway.wire import Request
from mcpyard.streams import Endpoint, Writer
from mcpyard.task import Task

IN_FLIGHT_SECONDS = 6.0
"""How long closing waits for calls in flight. It is longer than a tool may run."""


@dataclass(frozen=True)
class Upstream:
    pool: Pool
    path: str


@dataclass(eq=False, slots=True)
class Waiting:
    call: Call
    request_id: Any
    request: Request
    session: str
    withheld: asyncio.Event | None = None
    """There if a fault keeps the answer from the client, and set when that answer has come."""


class Route:
    def __init__(self, token: str, endpoint: Endpoint, task: Task, recorder: Recorder) -> None:
        self.path = f"/{token}/mcp"
        self.upstream = Upstream(Pool(endpoint.dial), endpoint.path)
        self.rules = RouteRules(task)
        self.recorder = recorder
        self.closing = asyncio.Event()
        self.transcript: Transcript | None = None
        """Give it one to keep a record of the wire."""
        self.expired_sessions: set[str] = set()
        self.waiting: list[Waiting] = []
        self.exchanges: dict[asyncio.Task[None], Request] = {}
        self.old_streams: dict[str, Writer] = {}
        """By session, the event streams of 2024-11-05 clients, which read every answer from there."""

    @property
    def closed(self) -> bool:
        return self.closing.is_set()

    def observe(self, message: Any, request: Request, session: str) -> bool:
        """Match a response to its call, and say whether the client may have it.

        Ids repeat, and an answer may come on a later GET of the session.
        """
        if not isinstance(message, dict) or "method" in message:
            return True
        for waiting in self.waiting:
            same_way = waiting.request is request or (request.method == "GET" and waiting.session == session)
            if same_way and message.get("id") == waiting.request_id:
                if waiting.withheld:
                    waiting.withheld.set()
                    return False
                self.waiting.remove(waiting)
                self.recorder.answer(waiting.call, message)
                if waiting.call.outcome == "input_required":
                    self.rules.refund()
                break
        return True

    def waiting_on(self, request: Request) -> list[Waiting]:
        return [waiting for waiting in self.waiting if waiting.request is request]

    async def close(self) -> None:
        """Take no more requests, let calls in flight finish, and complete the record."""
        self.closing.set()
        if busy := [task for task, request in self.exchanges.items() if self.waiting_on(request)]:
            await asyncio.wait(busy, timeout=IN_FLIGHT_SECONDS)
        if rest := list(self.exchanges):
            for task in rest:
                task.cancel()
            await asyncio.wait(rest)
        while self.waiting:
            self.recorder.end(self.waiting.pop(0).call, "unanswered", "The episode ended first.")
        self.upstream.pool.close()
        await self.recorder.flush()
