"""More than one request or stream at a time, and redirects."""

from collections.abc import Iterator

from mcpyard.interop.json_diff import show
from mcpyard.interop.observation import Observation
from mcpyard.interop.responder import Responder, happens_soon
from mcpyard.interop.revisions import FIRST_STREAMABLE, LAST_LEGACY
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.steps import LIST, WITH_NEXT, WRITE, WRITE_AFTER, CallStep, answer

_MOVED = "moved"


# Calls that are answered out of order


async def _answer_last(responder: Responder) -> None:
    state = responder.state
    state.notes["one_at_a_time"] = not await happens_soon(state.signals["overtaken"])
    await answer(responder)


async def _answer_first(responder: Responder) -> None:
    await answer(responder)
    responder.state.signals["overtaken"].set()


def skip_if_one_at_a_time(observed: Observation) -> str | None:
    """Skip a client in which no answer could overtake another."""
    if observed.server.notes.get("one_at_a_time"):
        return "The client sends one call at a time, as it may."
    return None


OVERTAKING_STEPS = (
    LIST,
    CallStep("slow", {"text": "bolt"}, options=WITH_NEXT, handler=_answer_last),
    CallStep("quick", {"text": "nut"}, handler=_answer_first),
)


# The GET stream


async def _open_get_stream(responder: Responder) -> None:
    responder.stream_bytes(b": open\n\n")
    responder.state.notes[f"stream {responder.session_id}"] = responder
    responder.state.signals[f"stream {responder.session_id}"].set()


async def _get_stream_of(responder: Responder) -> Responder | None:
    """Return the GET stream of a call's session, if the client opens one soon."""
    name = f"stream {responder.session_id}"
    if not await happens_soon(responder.state.signals[name]):
        responder.state.notes["no_stream"] = True
        return None
    stream: Responder = responder.state.notes[name]
    return stream


async def _ping_on_get_stream(responder: Responder) -> None:
    stream = await _get_stream_of(responder)
    if stream is not None:
        await stream.ask("ping-1", "ping")
    await answer(responder)


async def _end_get_stream(responder: Responder) -> None:
    stream = await _get_stream_of(responder)
    if stream is not None:
        stream.end_stream()
    await answer(responder)


def _skip_if_never_listened(observed: Observation) -> str | None:
    if observed.server.notes.get("no_stream"):
        return "The client opens no GET stream, as it may."
    return None


def _check_get_accept(observed: Observation) -> Iterator[str]:
    for entry in observed.wire:
        accept = entry.request.header("accept")
        if entry.request.method == "GET" and "text/event-stream" not in accept.lower():
            yield f"Expected a GET's Accept to list text/event-stream, and got {show(accept)}."


def _check_ping_answered(observed: Observation) -> Iterator[str]:
    response = observed.server.responses.get("ping", {})
    if observed.calls("write") and "result" not in response:
        yield f"Expected a result for the ping on the GET stream, and got {show(response or None)}."


# Redirects


async def _redirect(responder: Responder) -> bool:
    """Send each request on to the same origin, as a server does that wants a trailing slash."""
    if responder.request.query == _MOVED:
        return False
    responder.redirect(f"{responder.request.path}?{_MOVED}")
    return True


SCENARIOS = [
    Scenario(
        "concurrent",
        "robustness",
        "Two calls are open at once, and the second is answered first",
        steps=OVERTAKING_STEPS,
        features=["concurrent"],
        skip_reason=skip_if_one_at_a_time,
    ),
    Scenario(
        "get-stream",
        "must",
        "The server pings on the GET stream",
        sections.PING,
        [LIST, CallStep(handler=_ping_on_get_stream)],
        get_stream=_open_get_stream,
        since=FIRST_STREAMABLE,
        until=LAST_LEGACY,
        streamable_only=True,
        skip_reason=_skip_if_never_listened,
        check=_check_ping_answered,
    ),
    Scenario(
        "get-stream-closed",
        "must",
        "A GET accepts an event stream, which the server closes during a call",
        sections.LISTENING,
        [LIST, CallStep(handler=_end_get_stream), WRITE_AFTER],
        get_stream=_open_get_stream,
        since=FIRST_STREAMABLE,
        until=LAST_LEGACY,
        streamable_only=True,
        skip_reason=_skip_if_never_listened,
        check=_check_get_accept,
        steps_must_work=True,
    ),
    Scenario(
        "redirect",
        "robustness",
        "Every request gets a 307 to another address of the same origin",
        steps=[LIST, WRITE],
        intercept=_redirect,
        streamable_only=True,
    ),
]
