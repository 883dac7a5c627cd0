"""One episode's requests to a foreign server, and who pays if that server breaks."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import mcp_types as types
from mcp import MCPError

from mcpyard.bridges.backend import Backend
from mcpyard.bridges.connection import ClientRequest
from mcpyard.bridges.launch import Launch
from mcpyard.bridges.serial_calls import SerialCalls, episode_is_over
from mcpyard.bridges.tables import ForeignServerError
from mcpyard.changes import Change
from mcpyard.clock import awake_timeout
from mcpyard.errors import PermanentError, YardError
from mcpyard.waiting import race

T = TypeVar("T")
StartSession = Callable[[], AbstractAsyncContextManager["ForeignSession"]]

LAST_CALL_SECONDS = 30.0
"""How long the end of an episode waits for a call that is still running."""
BROKEN_TABLE = "(server)"
"""A server that the agent broke shows as a row added here, which no task can expect or allow."""


class _Outage(YardError):
    """The server refused or dropped a request, or lost its state with a session."""


@dataclass(eq=False)
class _SentRequest:
    """A request that has reached the server."""

    repeat: Callable[["ForeignSession"], Awaitable[Any]]
    is_aside: bool = False
    """Whether the user or the world made it, and not the agent."""
    sent_at: float = field(default_factory=time.monotonic)
    abandoned_after: float | None = None
    """How many seconds it had waited, if the episode ended before its answer came."""


class ForeignSession:
    """One episode's calls to a server. They take turns, and the state is read after each for its effect."""

    def __init__(self, launch: Launch, backend: Backend, request_seconds: float) -> None:
        self.sandbox = launch.sandbox
        self.server = launch.server
        self.backend = backend
        self.calls = SerialCalls()
        self.is_hung = False
        self._process = backend.seeded.process
        self.lost = asyncio.Event() if self._process is None else self._process.channel.ended
        self._launch = launch
        self._request_seconds = request_seconds
        self._journal: list[_SentRequest] = []
        self._open_requests: set[_SentRequest] = set()

    def abandon_open_requests(self) -> None:
        """Count the server as hung if it still owes an answer."""
        for request in self._open_requests:
            self.is_hung = True
            request.abandoned_after = min(time.monotonic() - request.sent_at, self._request_seconds)

    async def call(
        self, number: int | None, tool: str, arguments: dict[str, Any], *, is_aside: bool = False
    ) -> types.CallToolResult:
        """Make a call, and record what it changed."""
        async with self.calls.turn():
            if self.lost.is_set() or self.is_hung:
                raise episode_is_over()

            sent = _SentRequest(lambda other: other.call(number, tool, arguments), is_aside)
            was_cancelled = False
            try:
                return await self._answer(sent, self.backend.call(tool, self._with_paths(arguments)))
            except asyncio.CancelledError:
                was_cancelled = True
                raise
            finally:
                # Don't read the state after a cancellation: the server may be hung.
                changes = [] if was_cancelled or self.is_hung else await self._changes_if_readable()
                self.calls.record(number, changes)

    async def read(self, request: ClientRequest[T]) -> T:
        """Make one of the agent's requests for a resource or a prompt."""
        connection = self.backend.seeded.info.connection
        assert connection is not None, "only an MCP server offers these"
        sent = _SentRequest(lambda other: other.read(request))
        return await self._answer(sent, connection.send(request))

    async def finish(self, start_again: StartSession) -> list[Change]:
        """Take no more calls, and return the net changes.

        A broken server raises `YardError`, unless the agent's requests break a fresh one too.
        """
        try:
            problem = await self._end()
        except _Outage as outage:
            await self._rule_out_the_agent(outage, start_again)
            raise
        if problem is None:
            return self.backend.changes()

        last_words = self.sandbox.last_words
        if not self._has_agents_request:
            raise YardError(f"The server {problem}, before any call of the agent's. {last_words}".strip())
        if self.is_hung and self.server.running_at:
            raise PermanentError(f"The server at {self.server.running_at} {problem}.")
        if not await self._breaks_another(start_again):
            what = f"The server {problem}, and the agent's calls don't do that to a fresh one."
            raise YardError(f"{what} {last_words}".strip())

        breakage = Change.between(BROKEN_TABLE, {}, None, {"problem": f"it {problem}"})
        return [breakage, *self.backend.changes()]

    @property
    def _has_agents_request(self) -> bool:
        return any(not request.is_aside for request in self._journal)

    def _with_paths(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Fill in `{state}` in the task's `path_arguments`. Anywhere else it is the agent's own text."""
        filled = dict(arguments)
        for name in arguments.keys() & self.server.path_arguments:
            filled[name] = self._launch.fill_paths(arguments[name])
        return filled

    async def _answer(self, sent: _SentRequest, answer: Awaitable[T]) -> T:
        """Return a request's answer, or raise `MCPError`. A server that takes too long is stopped."""
        self._journal.append(sent)
        self._open_requests.add(sent)
        try:
            async with awake_timeout(self._request_seconds, self.sandbox.is_held_up):
                return await answer
        except ForeignServerError as error:
            raise MCPError(types.INTERNAL_ERROR, "The server failed. The call may have run.") from error
        except TimeoutError:
            self.is_hung = True
            if self._process is None:
                self.lost.set()
            else:
                self._process.channel.close()
            raise MCPError(types.INTERNAL_ERROR, "The server never answered, and was stopped.") from None
        finally:
            self._open_requests.remove(sent)

    async def _changes_if_readable(self) -> list[Change]:
        with suppress(ForeignServerError):  # Only the final reading has to succeed.
            return await self.backend.poll_changes()
        return []

    async def _rule_out_the_agent(self, outage: _Outage, start_again: StartSession) -> None:
        """Raise `PermanentError` unless the episode's requests go through when they are repeated.

        A retry would give a second chance to an agent that has caused the outage.
        """
        if not self._has_agents_request:
            return
        if not self.is_hung:
            with suppress(YardError):
                if not await self._breaks_another(start_again):
                    return
        why = "It is not retried, because the agent's requests may be the cause."
        raise PermanentError(f"{outage} {why}") from None

    async def _breaks_another(self, start_again: StartSession) -> bool:
        """Repeat the episode's requests on a fresh server, and return whether the agent's break it."""
        async with start_again() as other:
            for request in self._journal:
                # With more time, a slow call would get through, and its agent would get a retry.
                other._request_seconds = request.abandoned_after or self._request_seconds
                with suppress(MCPError):
                    await request.repeat(other)
                if other.lost.is_set() or other.is_hung:
                    await other._end()  # It raises if the sandbox was lost from outside.
                    return not request.is_aside
            return await other._end() is not None

    async def _end(self) -> str | None:
        """Take no more calls, and return what is wrong with the server. Raise `YardError` for an outage."""
        self.calls.close()
        problem = await self._read_final_state()
        if self._launch.faults:
            raise _Outage(f"The server failed the episode: {self._launch.faults[0].reason}.")
        if problem is not None:
            await self._launch.stop()  # Only then does the provider know why it ended.
            if self.sandbox.fault:
                raise YardError(f"The server's sandbox was lost. {self.sandbox.fault}")
        return problem

    async def _read_final_state(self) -> str | None:
        """Read the state for the last time. Return what is wrong with the server if that can't be done."""
        try:
            async with awake_timeout(LAST_CALL_SECONDS, self.sandbox.is_held_up):
                await race(self.lost.wait(), self.calls.until_idle())
        except TimeoutError:
            self.abandon_open_requests()
            self.is_hung = True
        if self.is_hung:
            return "never finished a call"
        if self.lost.is_set():
            return "stopped"

        try:
            await self.backend.poll_changes(final=True)
        except ForeignServerError as error:
            return f"has an unreadable state: {error}"
        return None
