"""What happens during a call: notifications, progress, cancellation, and questions from the server."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from mcpyard.interop.judge import Seen, params, show
from mcpyard.interop.reply import Reply, soon
from mcpyard.interop.scenario import AFTER, LAST_LEGACY, LIST, MODERN, Scenario, Use, answer
from mcpyard.interop.scenarios import sections

_STATE = ' {"round": 1.0} é= '
_QUESTION = {
    "message": "Store it?",
    "requestedSchema": {"type": "object", "properties": {"note": {"type": "string"}}},
}


async def _chatter(reply: Reply) -> None:
    for level in ("debug", "error"):
        await reply.notify("message", level=level, data={"id": reply.message["id"], "result": "not this"})
    await answer(reply)


async def _progress(reply: Reply) -> None:
    for done in (1, 2.5, 3) if "progressToken" in reply.meta else ():
        await reply.notify("progress", progressToken=reply.meta["progressToken"], progress=done, total=3)
    await answer(reply)


def _shows_progress(seen: Seen) -> Iterator[str]:
    for line in seen.lines[1:2]:
        if line.get("progress") != [1, 2.5, 3]:
            yield f"Expected the progress [1, 2.5, 3], and the client reported {show(line.get('progress'))}."


async def _never_answer(reply: Reply) -> None:
    cancelled = reply.left if reply.modern else reply.stage.cancelled[json.dumps(reply.message["id"])]
    reply.stage.notes["cancellation"] = cancelled
    reply.stream(b": working\n\n")


async def _look_back(reply: Reply) -> None:
    """Judged during the next call, because a client that exits closes its streams anyway."""
    notes = reply.stage.notes
    notes["cancelled"] = "cancellation" in notes and await soon(notes["cancellation"])
    await answer(reply)


def _cancels(seen: Seen) -> Iterator[str]:
    notes = seen.stage.notes
    if "cancellation" in notes and not notes.get("cancelled", notes["cancellation"].is_set()):
        how = "close the call's stream" if seen.stage.revision == MODERN else "send notifications/cancelled"
        yield f"Expected the client to {how} when its timeout passed, and it didn't."


async def _ping(reply: Reply) -> None:
    await reply.ask("ping-1", "ping")
    await answer(reply)


async def _ask_the_unknown(reply: Reply) -> None:
    """Each side numbers its own requests, so the server's id may well equal the client's."""
    await reply.ask(reply.message["id"], "example/unknown")
    await answer(reply)


def _answers(method: str, half: str, seen: Seen) -> Iterator[str]:
    if not isinstance((got := seen.stage.notes.get(method, {})).get(half), dict):
        yield f"Expected a response to {method} with `{half}` as an object, and got {show(got or None)}."


def _answers_in_the_session(seen: Seen) -> Iterator[str]:
    for entry in seen.wire:
        if "result" in entry.message and not entry.request.header("mcp-session-id"):
            yield "Expected the response to ping to carry the session's id, and it had none."


async def _answer_another_first(reply: Reply) -> None:
    await reply.send({"id": 987_654, "result": {"content": [{"type": "text", "text": "not this"}]}})
    await answer(reply)


async def _elicit(reply: Reply) -> None:
    if not reply.modern:
        await reply.ask("question-1", "elicitation/create", **_QUESTION)
    elif not isinstance(responses := reply.params.get("inputResponses"), dict):
        asked = {"question": {"method": "elicitation/create", "params": {"mode": "form", **_QUESTION}}}
        return await reply.finish({"resultType": "input_required", "inputRequests": asked})
    else:
        reply.stage.notes["elicitation/create"] = {"result": responses.get("question")}
    return await answer(reply)


def _picks_an_action(seen: Seen) -> Iterator[str]:
    match seen.stage.notes.get("elicitation/create"):
        case {"result": {"action": "accept" | "decline" | "cancel"}}:
            pass
        case got:
            yield f"Expected an answer that accepts, declines or cancels, and got {show(got)}."


async def _put_off(reply: Reply) -> None:
    if reply.stage.notes.setdefault("first", reply) is reply:
        await reply.finish({"resultType": "input_required", "requestState": _STATE})
    elif reply.params.get("requestState") != _STATE:
        await reply.fail(-32602, "The retry lacks the requestState that the server gave.")
    else:
        await answer(reply)


def _never_retried(seen: Seen) -> str | None:
    tries = [entry for entry in seen.requests("tools/call") if params(entry).get("name") == "write"]
    is_modern = seen.stage.revision == MODERN
    return "The client didn't retry, as it may." if is_modern and len(tries) == 1 else None


def _takes_no_question(seen: Seen) -> str | None:
    match seen.stage.capabilities:
        case {"elicitation": {"url": _, **others}} if "form" not in others:
            return "The client declares elicitation by URL only."
    if "error" in seen.stage.notes.get("elicitation/create", {}):
        return "The client answered the question with an error, as it may."
    return _never_retried(seen)


def _echoes_the_state(seen: Seen) -> Iterator[str]:
    calls = seen.requests("tools/call")
    wanted: list[Any] = [None, _STATE, None]
    for entry, state in zip(calls, wanted, strict=False):
        if (got := params(entry).get("requestState")) != state:
            yield f"Expected the requestState {show(state)} in a call, and got {show(got)}."
    if len(calls) > 1 and calls[0].message["id"] == calls[1].message["id"]:
        yield "Expected a new request id for the retry, and got the first one again."


SCENARIOS = [
    Scenario(
        "notifications",
        "must",
        "Log messages come before the response",
        sections.REPLIES,
        [LIST, Use(conduct=_chatter)],
        until=LAST_LEGACY,
    ),
    Scenario(
        "progress",
        "robustness",
        "Progress notifications reach the caller, in order",
        steps=[LIST, Use(conduct=_progress, options={"progress": True})],
        feature="progress",
        check=_shows_progress,
    ),
    Scenario(
        "cancellation",
        "should",
        "A call that times out is cancelled, and the next one works",
        sections.TIMEOUTS,
        [
            LIST,
            Use(conduct=_never_answer, ends="error", options={"timeout": 2}),
            Use("next", conduct=_look_back),
        ],
        since="2025-03-26",
        feature="timeout",
        check=_cancels,
    ),
    Scenario(
        "server-ping",
        "must",
        "The server pings during a call",
        sections.PING,
        [LIST, Use(conduct=_ping)],
        until=LAST_LEGACY,
        check=partial(_answers, "ping", "result"),
    ),
    Scenario(
        "session-id-in-response",
        "must",
        "The session's id goes with the client's responses too",
        sections.SESSIONS,
        [LIST, Use(conduct=_ping)],
        until=LAST_LEGACY,
        streamable=True,
        given="server-ping",
        check=_answers_in_the_session,
    ),
    Scenario(
        "stray-response",
        "robustness",
        "A response with an id that the client never used comes first, and is not taken for the call's",
        steps=[LIST, Use(conduct=_answer_another_first, ends="either")],
    ),
    Scenario(
        "server-unknown-request",
        "robustness",
        "An unknown request from the server, with the call's own id, gets an error",
        steps=[LIST, Use(conduct=_ask_the_unknown), AFTER],
        until=LAST_LEGACY,
        check=partial(_answers, "example/unknown", "error"),
    ),
    Scenario(
        "elicitation",
        "must",
        "The server asks the user a question, as a request or through input_required",
        sections.ELICITATION,
        [LIST, Use(conduct=_elicit)],
        since="2025-06-18",
        capability="elicitation",
        excuse=_takes_no_question,
        check=_picks_an_action,
    ),
    Scenario(
        "input-required",
        "robustness",
        "The server answers input_required with only a state, and the client retries",
        steps=[LIST, Use(conduct=_put_off)],
        since=MODERN,
    ),
    Scenario(
        "input-required-state",
        "must",
        "A retry has a new id and the exact requestState, and the next call has none",
        sections.ROUND_TRIPS,
        [LIST, Use(conduct=_put_off), AFTER],
        since=MODERN,
        excuse=_never_retried,
        check=_echoes_the_state,
    ),
]
