"""An episode's calls, each joined with its answer and with what it changed."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcpyard.calls import MAX_KEPT_BYTES, Call, Effect, Outcome
from mcpyard.errors import YardError
from mcpyard.faults import Fault
from mcpyard.gateway.storable import storable

BATCH_SECONDS = 0.2
"""Calls that end within this time share one question to the environment, which costs as much as a call."""
METERED_BATCH_SECONDS = 5.0
"""The same, where a question counts against a rate limit. A short episode then needs none."""
MAX_TOOL_NAME_LENGTH = 200
MAX_ERROR_LENGTH = 2000


class Recorder:
    """Records calls, and reports each one to `on_call` once it has ended and its effects are read."""

    def __init__(
        self,
        read_effects: Callable[[], Awaitable[list[Effect]]],
        on_call: Callable[[Call], None] = lambda _: None,
        is_evidence: Callable[[Sequence[Call]], bool] = lambda _: False,
        is_metered: bool = False,
    ) -> None:
        """`is_evidence` says whether grading needs the result of the last of some calls, however large."""
        self.calls: list[Call] = []
        self._read_effects = read_effects
        self._on_call = on_call
        self._is_evidence = is_evidence
        self._batch_seconds = METERED_BATCH_SECONDS if is_metered else BATCH_SECONDS
        self._opened = time.monotonic()
        self._ended: list[Call] = []
        self._timer: asyncio.TimerHandle | None = None
        self._reporting: asyncio.Task[None] | None = None

    def begin(self, tool: str, arguments: Any) -> Call:
        """Record the start of a call, and return the call."""
        number = len(self.calls) + 1
        started = round(time.monotonic() - self._opened, 6)
        call = Call(number, tool[:MAX_TOOL_NAME_LENGTH], storable(arguments), started)
        self.calls.append(call)
        return call

    def note_fault(self, call: Call, fault: Fault) -> None:
        """Record that a fault was injected into a call."""
        call.fault = fault.kind

    def answer(self, call: Call, message: dict[str, Any]) -> None:
        """End a call with the JSON-RPC response that it got."""
        match message:
            case {"result": dict(result)}:
                call.result = self._kept_result(call, result)
                self.end(call, _outcome(result))
            case {"error": {"message": str(text)}}:
                self.end(call, "protocol_error", text)
            case _:
                self.end(call, "protocol_error", "The answer was not a JSON-RPC response.")

    def end(self, call: Call, outcome: Outcome, error: str | None = None) -> None:
        """Record how a call ended, and queue it for reporting."""
        call.outcome = outcome
        if error is not None:
            call.error = error[:MAX_ERROR_LENGTH]
        call.seconds = round(time.monotonic() - self._opened - call.started, 6)

        self._ended.append(call)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self._batch_seconds, self._start_reporting)

    def attach(self, effects: Iterable[Effect]) -> None:
        """Join each effect that the environment reports to the call that caused it."""
        for effect in effects:
            if effect.call is not None:
                call = self.calls[effect.call - 1]
                call.step = effect.step
                call.changes = effect.changes
                call.bug = effect.bug

    async def settle(self) -> None:
        """Wait until each ended call has its effect."""
        while self._ended or self._reporting:
            self._start_reporting()
            if self._reporting:
                await asyncio.shield(self._reporting)

    async def flush(self) -> None:
        """Wait until each ended call is reported, and raise what reporting raised."""
        self._start_reporting()
        if self._reporting:
            await self._reporting

    def _kept_result(self, call: Call, result: dict[str, Any]) -> Any:
        """Return a result as the record keeps it. A large one is kept only if it is evidence."""
        kept = storable(result, MAX_KEPT_BYTES)
        if "$omitted" not in kept:
            return kept

        answered = replace(call, result=storable(result), outcome=_outcome(result))
        if self._is_evidence([*self.calls[: call.number - 1], answered]):
            return answered.result
        return kept

    def _start_reporting(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._ended and self._reporting is None:
            self._reporting = asyncio.create_task(self._report())

    async def _report(self) -> None:
        """Read the effects of ended calls and report them. The agent never waits for this."""
        while self._ended and self._timer is None:
            batch = self._ended
            self._ended = []
            with suppress(YardError):  # The runner finds a lost environment by itself. The calls still count.
                self.attach(await self._read_effects())
            for call in batch:
                self._on_call(call)
        self._reporting = None


def _outcome(result: dict[str, Any]) -> Outcome:
    if result.get("resultType") == "input_required":
        return "input_required"
    if result.get("isError"):
        return "tool_error"
    return "ok"
