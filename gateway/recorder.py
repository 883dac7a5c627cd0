"""An episode's calls, each joined with its answer and with what it changed."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from mcpyard.calls import MAX_KEPT_BYTES, MAX_KEPT_DEPTH, Call, Effect, Outcome
from mcpyard.documents import nests_deeper
from mcpyard.errors import YardError

BATCH_SECONDS = 0.05
"""Calls that end within this time share one question to the environment, which costs as much as a call."""


class Recorder:
    def __init__(
        self,
        read_effects: Callable[[], Awaitable[list[Effect]]],
        on_call: Callable[[Call], None] = lambda _: None,
    ) -> None:
        self.calls: list[Call] = []
        self._read_effects = read_effects
        self._on_call = on_call
        self._opened = time.monotonic()
        self._ended: list[Call] = []
        self._timer: asyncio.TimerHandle | None = None
        self._reporting: asyncio.Task[None] | None = None

    def begin(self, tool: str, arguments: Any) -> Call:
        call = Call(
            len(self.calls) + 1, tool[:200], _keepable(arguments), round(time.monotonic() - self._opened, 6)
        )
        self.calls.append(call)
        return call

    def answer(self, call: Call, message: dict[str, Any]) -> None:
        """End a call with the JSON-RPC response that it got."""
        match message:
            case {"result": dict(result)}:
                call.result = _keepable(result, MAX_KEPT_BYTES)
                needs_input = result.get("resultType") == "input_required"
                self.end(
                    call, "input_required" if needs_input else "tool_error" if result.get("isError") else "ok"
                )
            case {"error": {"message": str(text)}}:
                self.end(call, "protocol_error", text)
            case _:
                self.end(call, "protocol_error", "The answer was not a JSON-RPC response.")

    def end(self, call: Call, outcome: Outcome, error: str | None = None) -> None:
        call.outcome, call.error = outcome, error and error[:2000]
        call.seconds = round(time.monotonic() - self._opened - call.started, 6)
        self._ended.append(call)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._start_reporting)

    def attach(self, effects: Iterable[Effect]) -> None:
        for effect in effects:
            if effect.call is not None:
                call = self.calls[effect.call - 1]
                call.step, call.changes, call.bug = effect.step, effect.changes, effect.bug

    async def flush(self) -> None:
        """Wait until each ended call is reported, and raise what reporting raised."""
        self._start_reporting()
        if self._reporting:
            await self._reporting

    def _start_reporting(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._ended and self._reporting is None:
            self._reporting = asyncio.create_task(self._report())

    async def _report(self) -> None:
        """Runs beside the calls, so that the agent never waits for the record."""
        while self._ended and self._timer is None:
            batch, self._ended = self._ended, []
            with suppress(YardError):  # The runner finds a lost environment by itself. The calls still count.
                self.attach(await self._read_effects())
            for call in batch:
                self._on_call(call)
        self._reporting = None


def _keepable(value: Any, max_bytes: int | None = None) -> Any:
    """The value, unless it would bloat the record or make it unreadable as JSON."""
    encoded = to_json(value, inf_nan_mode="strings")
    too_large = max_bytes is not None and len(encoded) > max_bytes
    if too_large or (
        encoded.count(b"[") + encoded.count(b"{") > MAX_KEPT_DEPTH and nests_deeper(value, MAX_KEPT_DEPTH)
    ):
        return {"$omitted": {"bytes": len(encoded), "sha256": hashlib.sha256(encoded).hexdigest()}}
    return from_json(encoded) if b"NaN" in encoded or b"Infinity" in encoded else value
