"""The gateway's faults. A struck call may fail or be retried, but never runs twice, and the next works."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mcpyard.faults import Fault
from mcpyard.interop.judge import Seen, params
from mcpyard.interop.scenario import AFTER, LAST_LEGACY, LIST, Scenario, Use
from mcpyard.interop.scenarios import sections

_RISKY = Use(ends="either")
_KEYED = Use(arguments={"text": "bolt", "idempotency_key": "key-1"}, ends="either")
_MESSAGE = "The shelf is full"


def _struck(name: str, summary: str, use: Use = _RISKY, **fault: Any) -> Scenario:
    faults = [Fault(tool=use.tool, **fault)]
    return Scenario(name, "robustness", summary, steps=[LIST, use, AFTER], faults=faults)


def _backs_off(seen: Seen) -> Iterator[str]:
    tries = [entry.at for entry in seen.requests("tools/call") if params(entry).get("name") == _RISKY.tool]
    if len(tries) > 1 and (waited := tries[1] - tries[0]) < 0.98:
        yield f"Expected no retry before the 1 second of Retry-After, and one came after {waited:.2f}."


def _never_expired(seen: Seen) -> str | None:
    calls = seen.requests("tools/call")
    if calls and not any(entry.request.header("mcp-session-id") for entry in calls):
        return "The client sends no session id, so it met no 404."
    return None


def _starts_again(seen: Seen) -> Iterator[str]:
    openings = seen.requests("initialize")
    if len(openings) < 2 or openings[-1].request.header("mcp-session-id"):
        yield "Expected a new initialize with no session id after the 404, and none came."


SCENARIOS = [
    _struck("fault-delay", "A call takes 2 seconds", Use(), kind="delay", seconds=2),
    replace(
        _struck(
            "fault-hang",
            "A write is applied and never answered",
            replace(_RISKY, options={"timeout": 2}),
            kind="hang",
            applied=True,
        ),
        feature="timeout",
    ),
    replace(
        _struck("fault-429", "One 429 with Retry-After", kind="http_status", status=429, retry_after=1),
        check=_backs_off,
    ),
    _struck("fault-503", "One 503", kind="http_status", status=503),
    _struck(
        "fault-502-applied", "A write is applied, then a 502", kind="http_status", status=502, applied=True
    ),
    _struck(
        "fault-rpc-error",
        "A JSON-RPC error is reported with its message",
        Use(ends="error", says=_MESSAGE),
        kind="rpc_error",
        message=_MESSAGE,
        times=50,
    ),
    _struck(
        "fault-tool-error",
        "A tool error is reported as one, with its message",
        Use(ends="error", says=_MESSAGE),
        kind="tool_error",
        message=_MESSAGE,
        times=50,
    ),
    _struck("fault-cut", "The connection is cut before the write", kind="cut"),
    _struck("fault-lost-reply", "A write is applied, then the connection is cut", kind="lost_reply"),
    _struck(
        "fault-stream-end",
        "A write with an idempotency key is applied, then its stream ends with no reply",
        _KEYED,
        kind="stream_end",
        applied=True,
    ),
    replace(
        _struck(
            "fault-expired-session", "After a 404 the client starts a new session", kind="expired_session"
        ),
        level="must",
        spec=sections.SESSIONS,
        until=LAST_LEGACY,
        streamable=True,
        excuse=_never_expired,
        check=_starts_again,
    ),
]
