"""The ways in which the SSE standard lets a message be framed, and streams that pause or linger."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from mcpyard.interop.judge import Seen
from mcpyard.interop.reply import Reply, plain_event
from mcpyard.interop.results import Level
from mcpyard.interop.scenario import AFTER, LAST_LEGACY, LIST, Scenario, Server, Use, answer
from mcpyard.interop.scenarios import sections

_RETRY_MS = 1500
_TEXT = "é 世界 🙂 \u2028 \u2029 \x85 data: no"
_WORDY = Use(result={"content": [{"type": "text", "text": _TEXT}]})


def _framing(name: str, level: Level, summary: str, frame: Callable[[bytes], Iterable[bytes]]) -> Scenario:
    return Scenario(
        name, level, summary, sections.SENDING if level == "must" else None, server=Server(frame=frame)
    )


def _in_lines(data: bytes) -> Iterable[bytes]:
    head, comma, rest = data.partition(b",")
    return [b"data: %b\ndata\ndata: %b\ndata: }\n\n" % (head + comma, rest[:-1])]


def _in_pieces(data: bytes) -> Iterable[bytes]:
    """Cut inside a field's name, inside each character of several bytes, and between CR and LF."""
    event = b"event: message\r\ndata: %b\r\n\r\n" % data
    cuts = [at for at, byte in enumerate(event) if byte == ord("\n") or byte & 0xC0 == 0x80 or at == 18]
    return [event[start:end] for start, end in zip([0, *cuts], [*cuts, len(event)], strict=True)]


async def _prime(reply: Reply) -> None:
    reply.stream(b"id: primed\ndata:\n\n")
    await answer(reply)


async def _linger(reply: Reply) -> None:
    result = await reply.run() | ({"resultType": "complete"} if reply.modern else {})
    await reply.send({"id": reply.message["id"], "result": result})


async def _pause(retry_ms: int, reply: Reply) -> None:
    reply.stage.parked["call-1"] = {"id": reply.message["id"], "result": await reply.run()}
    reply.stream(b"id: call-1\nretry: %d\ndata:\n\n" % retry_ms)
    reply.end_stream()


def _resumed_after(seen: Seen) -> float | None:
    resumed = [entry.at for entry in seen.wire if entry.request.header("last-event-id") == "call-1"]
    calls = seen.requests("tools/call")
    return resumed[0] - calls[0].at if resumed and calls else None


def _resumes(seen: Seen) -> Iterator[str]:
    if _resumed_after(seen) is None:
        yield "Expected a GET with Last-Event-ID: call-1, and none came."


def _waits(seen: Seen) -> Iterator[str]:
    if (waited := round(1000 * (_resumed_after(seen) or 0))) < _RETRY_MS - 20:
        yield f"Expected the client to wait {_RETRY_MS} ms before it resumed, and it waited {waited} ms."


SCENARIOS = [
    _framing(
        "sse-comments",
        "must",
        "Comments and unknown fields, no event name, and no space after the colon",
        lambda data: [b": keep-alive\n\n", b":\nunknown: field\ndata:%b\n: after\n\n" % data],
    ),
    _framing("sse-multiline", "must", "A message spread over several data lines", _in_lines),
    _framing("sse-crlf", "must", "Lines end in CRLF", lambda data: [b"data: %b\r\n\r\n" % data]),
    _framing("sse-cr", "robustness", "Lines end in a bare CR", lambda data: [b"data: %b\r\r" % data]),
    _framing(
        "sse-bom",
        "robustness",
        "The stream starts with a byte order mark",
        lambda data: [b"\xef\xbb\xbfdata: %b\n\n" % data],
    ),
    Scenario(
        "sse-split",
        "must",
        "Events arrive cut anywhere, and their text holds U+2028 and U+0085, which end no line",
        sections.SENDING,
        [LIST, _WORDY],
        Server(frame=_in_pieces),
    ),
    Scenario(
        "sse-priming",
        "must",
        "The stream starts with an event that has an id and empty data",
        sections.SENDING,
        [LIST, Use(conduct=_prime)],
        since=LAST_LEGACY,
        until=LAST_LEGACY,
        streamable=True,
    ),
    Scenario(
        "sse-left-open",
        "robustness",
        "The stream stays open after the response",
        steps=[LIST, Use(conduct=_linger), AFTER],
        server=Server(frame=plain_event),
    ),
    Scenario(
        "sse-resume",
        "should",
        "The server closes the stream early, and the response waits for a GET with Last-Event-ID",
        sections.SENDING,
        [LIST, Use(conduct=partial(_pause, 50)), AFTER],
        since=LAST_LEGACY,
        until=LAST_LEGACY,
        streamable=True,
        check=_resumes,
    ),
    Scenario(
        "sse-retry",
        "must",
        "A client that resumes first waits as long as the retry field says",
        sections.SENDING,
        [LIST, Use(conduct=partial(_pause, _RETRY_MS))],
        since=LAST_LEGACY,
        until=LAST_LEGACY,
        streamable=True,
        excuse=lambda seen: "The client doesn't resume streams." if _resumed_after(seen) is None else None,
        check=_waits,
    ),
]
