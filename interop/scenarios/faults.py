"""The gateway's faults. A call that meets one may fail or be retried, but never runs twice."""

from collections.abc import Iterator

from mcpyard.faults import Fault
from mcpyard.interop.observation import Observation
from mcpyard.interop.revisions import LAST_LEGACY
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.steps import LIST, WRITE, WRITE_AFTER, CallStep

_MESSAGE = "The shelf is full"
_RETRY_AFTER_SECONDS = 1
_CLOCK_TOLERANCE_SECONDS = 0.02

_MAY_FAIL = CallStep(expect="either")
_MUST_FAIL = CallStep(expect="error", error_contains=_MESSAGE)
_WITH_TIMEOUT = CallStep(expect="either", options={"timeout": 2})
_WITH_KEY = CallStep(arguments={"text": "bolt", "idempotency_key": "key-1"}, expect="either")


def _check_backoff(observed: Observation) -> Iterator[str]:
    """A retry must wait as long as Retry-After says."""
    tries = observed.calls("write")
    if len(tries) < 2:
        return
    waited = tries[1].at - tries[0].at
    if waited < _RETRY_AFTER_SECONDS - _CLOCK_TOLERANCE_SECONDS:
        yield f"Expected no retry before the 1 second of Retry-After, and one came after {waited:.2f}."


def _skip_if_sessionless(observed: Observation) -> str | None:
    calls = observed.requests("tools/call")
    if calls and not any(entry.request.header("mcp-session-id") for entry in calls):
        return "The client sends no session id, so it met no 404."
    return None


def _check_new_session(observed: Observation) -> Iterator[str]:
    refused = observed.calls("write")[0]
    later = [entry for entry in observed.requests("initialize") if entry.at > refused.at]
    if all(entry.request.header("mcp-session-id") for entry in later):
        yield "Expected a new initialize with no session id after the 404, and none came."


SCENARIOS = [
    Scenario(
        "fault-delay",
        "robustness",
        "A call takes 2 seconds",
        steps=[LIST, WRITE, WRITE_AFTER],
        faults=[Fault(tool="write", kind="delay", seconds=2)],
    ),
    Scenario(
        "fault-hang",
        "robustness",
        "A write is applied and never answered",
        steps=[LIST, _WITH_TIMEOUT, WRITE_AFTER],
        faults=[Fault(tool="write", kind="hang", applied=True)],
        features=["timeout"],
    ),
    Scenario(
        "fault-429",
        "robustness",
        "One 429 with Retry-After",
        steps=[LIST, _MAY_FAIL, WRITE_AFTER],
        faults=[Fault(tool="write", kind="http_status", status=429, retry_after=_RETRY_AFTER_SECONDS)],
        check=_check_backoff,
    ),
    Scenario(
        "fault-503",
        "robustness",
        "One 503",
        steps=[LIST, _MAY_FAIL, WRITE_AFTER],
        faults=[Fault(tool="write", kind="http_status", status=503)],
    ),
    Scenario(
        "fault-502-applied",
        "robustness",
        "A write is applied, then a 502",
        steps=[LIST, _MAY_FAIL, WRITE_AFTER],
        faults=[Fault(tool="write", kind="http_status", status=502, applied=True)],
    ),
    Scenario(
        "fault-rpc-error",
        "robustness",
        "A JSON-RPC error is reported with its message",
        steps=[LIST, _MUST_FAIL, WRITE_AFTER],
        faults=[Fault(tool="write", kind="rpc_error", message=_MESSAGE, times=50)],
    ),
    Scenario(
        "fault-tool-error",
        "robustness",
        "A tool error is reported as one, with its message",
        steps=[LIST, _MUST_FAIL, WRITE_AFTER],
        faults=[Fault(tool="write", kind="tool_error", message=_MESSAGE, times=50)],
    ),
    Scenario(
        "fault-cut",
        "robustness",
        "The connection is cut before the write",
        steps=[LIST, _MAY_FAIL, WRITE_AFTER],
        faults=[Fault(tool="write", kind="cut")],
    ),
    Scenario(
        "fault-lost-reply",
        "robustness",
        "A write is applied, then the connection is cut",
        steps=[LIST, _MAY_FAIL, WRITE_AFTER],
        faults=[Fault(tool="write", kind="lost_reply")],
    ),
    Scenario(
        "fault-stream-end",
        "robustness",
        "A write with an idempotency key is applied, then its stream ends with no reply",
        steps=[LIST, _WITH_KEY, WRITE_AFTER],
        faults=[Fault(tool="write", kind="stream_end", applied=True)],
    ),
    Scenario(
        "fault-expired-session",
        "must",
        "After a 404 the client starts a new session",
        sections.SESSIONS,
        steps=[LIST, _MAY_FAIL, WRITE_AFTER],
        faults=[Fault(tool="write", kind="expired_session")],
        until=LAST_LEGACY,
        streamable_only=True,
        skip_reason=_skip_if_sessionless,
        check=_check_new_session,
    ),
]
