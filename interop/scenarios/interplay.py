"""What happens during a call: notifications, progress, cancellation, and requests from the server."""

import json
from collections.abc import Iterator
from functools import partial

from mcpyard import jsonrpc
from mcpyard.interop.json_diff import show
from mcpyard.interop.observation import Observation
from mcpyard.interop.responder import Responder, happens_soon
from mcpyard.interop.revisions import LAST_LEGACY, MODERN
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.steps import LIST, WRITE_AFTER, CallStep, answer

_PROGRESS = [1, 2.5, 3]


# Notifications


async def _log_then_answer(responder: Responder) -> None:
    """Send log messages whose data looks like the response, and then the response."""
    data = {"id": responder.message["id"], "result": "not this"}
    for level in ("debug", "error"):
        await responder.notify("notifications/message", {"level": level, "data": data})
    await answer(responder)


async def _report_progress(responder: Responder) -> None:
    if "progressToken" in responder.meta:
        for done in _PROGRESS:
            update = {"progressToken": responder.meta["progressToken"], "progress": done, "total": 3}
            await responder.notify("notifications/progress", update)
    await answer(responder)


def _check_progress(observed: Observation) -> Iterator[str]:
    if len(observed.output.lines) < 2:
        return
    reported = observed.output.lines[1].get("progress")
    if reported != _PROGRESS:
        yield f"Expected the progress {show(_PROGRESS)}, and the client reported {show(reported)}."


# Cancellation


async def _never_answer(responder: Responder) -> None:
    """Leave a call open, and note the event that its cancellation will set."""
    state = responder.state
    if responder.is_modern:
        state.notes["cancellation"] = responder.client_left
    else:
        state.notes["cancellation"] = state.cancelled[json.dumps(responder.message["id"])]
    responder.stream_bytes(b": working\n\n")


async def _note_cancellation_then_answer(responder: Responder) -> None:
    """Note whether the earlier call is cancelled by now. Later, a client that exits closes it anyway."""
    notes = responder.state.notes
    notes["was_cancelled"] = "cancellation" in notes and await happens_soon(notes["cancellation"])
    await answer(responder)


def _check_cancellation(observed: Observation) -> Iterator[str]:
    notes = observed.server.notes
    if "cancellation" not in notes:
        return
    was_cancelled = notes.get("was_cancelled", notes["cancellation"].is_set())
    if was_cancelled:
        return

    is_modern = observed.server.revision == MODERN
    action = "close the call's stream" if is_modern else "send notifications/cancelled"
    yield f"Expected the client to {action} when its timeout passed, and it didn't."


# Requests and responses from the server


async def _ping_then_answer(responder: Responder) -> None:
    await responder.ask("ping-1", "ping")
    await answer(responder)


async def _send_unknown_request(responder: Responder) -> None:
    """Request an unknown method with the call's own id. Each side numbers its own requests."""
    await responder.ask(responder.message["id"], "example/unknown")
    await answer(responder)


async def _send_stray_response(responder: Responder) -> None:
    result = {"content": [{"type": "text", "text": "not this"}]}
    await responder.stream_message(jsonrpc.response(987_654, jsonrpc.result(result)))
    await answer(responder)


def _check_response(method: str, key: str, observed: Observation) -> Iterator[str]:
    """The client's response to a method must have an object under `key`: `result` or `error`."""
    response = observed.server.responses.get(method)
    if response is None or not isinstance(response.get(key), dict):
        yield f"Expected a response to {method} with `{key}` as an object, and got {show(response)}."


def _check_session_in_responses(observed: Observation) -> Iterator[str]:
    for entry in observed.wire:
        if "result" in entry.message and not entry.request.header("mcp-session-id"):
            yield "Expected the response to ping to carry the session's id, and it had none."


SCENARIOS = [
    Scenario(
        "notifications",
        "must",
        "Log messages come before the response",
        sections.REPLIES,
        [LIST, CallStep(handler=_log_then_answer)],
        until=LAST_LEGACY,
    ),
    Scenario(
        "progress",
        "robustness",
        "Progress notifications reach the caller, in order",
        steps=[LIST, CallStep(handler=_report_progress, options={"progress": True})],
        features=["progress"],
        check=_check_progress,
    ),
    Scenario(
        "cancellation",
        "should",
        "A call that times out is cancelled, and the next one works",
        sections.TIMEOUTS,
        [
            LIST,
            CallStep(handler=_never_answer, expect="error", options={"timeout": 2}),
            CallStep("next", handler=_note_cancellation_then_answer),
        ],
        since="2025-03-26",
        features=["timeout"],
        check=_check_cancellation,
    ),
    Scenario(
        "server-ping",
        "must",
        "The server pings during a call",
        sections.PING,
        [LIST, CallStep(handler=_ping_then_answer)],
        until=LAST_LEGACY,
        check=partial(_check_response, "ping", "result"),
    ),
    Scenario(
        "session-id-in-response",
        "must",
        "The session's id goes with the client's responses too",
        sections.SESSIONS,
        [LIST, CallStep(handler=_ping_then_answer)],
        until=LAST_LEGACY,
        streamable_only=True,
        requires="server-ping",
        check=_check_session_in_responses,
    ),
    Scenario(
        "stray-response",
        "robustness",
        "A response with an id that the client never used comes first, and is not taken for the call's",
        steps=[LIST, CallStep(handler=_send_stray_response, expect="either")],
    ),
    Scenario(
        "server-unknown-request",
        "robustness",
        "An unknown request from the server, with the call's own id, gets an error",
        steps=[LIST, CallStep(handler=_send_unknown_request), WRITE_AFTER],
        until=LAST_LEGACY,
        check=partial(_check_response, "example/unknown", "error"),
    ),
]
