"""The ways in which the SSE standard lets a message be framed, and streams that pause or linger."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise

from mcpyard.interop.observation import Observation
from mcpyard.interop.responder import Responder, plain_event
from mcpyard.interop.revisions import LAST_LEGACY
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.steps import LIST, WRITE_AFTER, CallStep, answer

_RETRY_MS = 1500
_CLOCK_TOLERANCE_MS = 20
_TEXT = "é 世界 🙂 \u2028 \u2029 \x85 data: no"
_UNICODE_CALL = CallStep(result={"content": [{"type": "text", "text": _TEXT}]})


# Framings. Each spells its bytes out, because an ordinary event writer produces none of them.


def _with_comments(data: bytes) -> Iterable[bytes]:
    return [b": keep-alive\n\n", b":\nunknown: field\ndata:%b\n: after\n\n" % data]


def _in_lines(data: bytes) -> Iterable[bytes]:
    """Spread a JSON object over four data lines, of which one is empty."""
    start, _, rest = data.partition(b",")
    return [b"data: %b,\ndata\ndata: %b\ndata: }\n\n" % (start, rest.removesuffix(b"}"))]


def _with_crlf(data: bytes) -> Iterable[bytes]:
    return [b"data: %b\r\n\r\n" % data]


def _with_bare_cr(data: bytes) -> Iterable[bytes]:
    return [b"data: %b\r\r" % data]


def _with_byte_order_mark(data: bytes) -> Iterable[bytes]:
    return [b"\xef\xbb\xbfdata: %b\n\n" % data]


def _in_pieces(data: bytes) -> Iterable[bytes]:
    """Cut an event inside a field's name, inside each character of several bytes, and between CR and LF."""
    event = b"event: message\r\ndata: %b\r\n\r\n" % data
    inside_field_name = len(b"event: message\r\nda")

    cuts = [0]
    for position, byte in enumerate(event):
        continues_a_character = byte & 0xC0 == 0x80
        if position == inside_field_name or continues_a_character or byte == ord("\n"):
            cuts.append(position)
    cuts.append(len(event))
    return [event[start:end] for start, end in pairwise(cuts)]


# Handlers


async def _prime_then_answer(responder: Responder) -> None:
    responder.stream_bytes(b"id: primed\ndata:\n\n")
    await answer(responder)


async def _answer_and_stay_open(responder: Responder) -> None:
    await responder.stream_message(responder.response_with(await responder.run_tool()))


async def _close_early(retry_ms: int, responder: Responder) -> None:
    """End the stream before the response, which then waits for the client to resume."""
    responder.state.resumable["call-1"] = responder.response_with(await responder.run_tool())
    responder.stream_bytes(b"id: call-1\nretry: %d\ndata:\n\n" % retry_ms)
    responder.end_stream()


# Checks


def _ms_until_resumed(observed: Observation) -> int | None:
    """Return the time from the first call to the request that resumed its stream, if one did."""
    calls = observed.requests("tools/call")
    resumptions = [entry for entry in observed.wire if entry.request.header("last-event-id") == "call-1"]
    if not calls or not resumptions:
        return None
    return round(1000 * (resumptions[0].at - calls[0].at))


def _check_resumes(observed: Observation) -> Iterator[str]:
    if _ms_until_resumed(observed) is None:
        yield "Expected a GET with Last-Event-ID: call-1, and none came."


def _skip_if_never_resumed(observed: Observation) -> str | None:
    if _ms_until_resumed(observed) is None:
        return "The client doesn't resume streams."
    return None


def _check_retry_delay(observed: Observation) -> Iterator[str]:
    waited = _ms_until_resumed(observed)
    if waited is not None and waited < _RETRY_MS - _CLOCK_TOLERANCE_MS:
        yield f"Expected the client to wait {_RETRY_MS} ms before it resumed, and it waited {waited} ms."


SCENARIOS = [
    Scenario(
        "sse-comments",
        "must",
        "Comments and unknown fields, no event name, and no space after the colon",
        sections.SENDING,
        server=ServerConfig(framing=_with_comments),
    ),
    Scenario(
        "sse-multiline",
        "must",
        "A message spread over several data lines",
        sections.SENDING,
        server=ServerConfig(framing=_in_lines),
    ),
    Scenario(
        "sse-crlf", "must", "Lines end in CRLF", sections.SENDING, server=ServerConfig(framing=_with_crlf)
    ),
    Scenario(
        "sse-cr",
        "must",
        "Lines end in a bare CR",
        sections.SENDING,
        server=ServerConfig(framing=_with_bare_cr),
    ),
    Scenario(
        "sse-bom",
        "must",
        "The stream starts with a byte order mark",
        sections.SENDING,
        server=ServerConfig(framing=_with_byte_order_mark),
    ),
    Scenario(
        "sse-split",
        "must",
        "Events arrive cut anywhere, and their text holds U+2028 and U+0085, which end no line",
        sections.SENDING,
        [LIST, _UNICODE_CALL],
        ServerConfig(framing=_in_pieces),
    ),
    Scenario(
        "sse-priming",
        "must",
        "The stream starts with an event that has an id and empty data",
        sections.SENDING,
        [LIST, CallStep(handler=_prime_then_answer)],
        since=LAST_LEGACY,
        until=LAST_LEGACY,
        streamable_only=True,
    ),
    Scenario(
        "sse-left-open",
        "robustness",
        "The stream stays open after the response",
        steps=[LIST, CallStep(handler=_answer_and_stay_open), WRITE_AFTER],
        server=ServerConfig(framing=plain_event),
    ),
    Scenario(
        "sse-resume",
        "should",
        "The server closes the stream early, and the response waits for a GET with Last-Event-ID",
        sections.SENDING,
        [LIST, CallStep(handler=partial(_close_early, 50)), WRITE_AFTER],
        since=LAST_LEGACY,
        until=LAST_LEGACY,
        streamable_only=True,
        check=_check_resumes,
    ),
    Scenario(
        "sse-retry",
        "must",
        "A client that resumes first waits as long as the retry field says",
        sections.SENDING,
        [LIST, CallStep(handler=partial(_close_early, _RETRY_MS))],
        since=LAST_LEGACY,
        until=LAST_LEGACY,
        streamable_only=True,
        skip_reason=_skip_if_never_resumed,
        check=_check_retry_delay,
    ),
]
