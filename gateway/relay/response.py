"""Read a service's response as an answer or a refusal. Only statuses and codes count, and never wording."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcpyard.errors import McpyardError
from mcpyard.gateway.events import EventParser, ServerSentEvent
from mcpyard.gateway.relay.wire_format import END_OF_STREAM, Json, ModelAnswer, WireFormat, parse_object
from mcpyard.model_log import Message
from mcpyard.relaying import WholeResponse

_TRANSIENT_STATUSES = (408, 409, 429)
_OUT_OF_MONEY = {"insufficient_quota", "billing_error"}
_RATE_LIMITED = {"rate_limit_exceeded", "rate_limit_error"}
_PIECE_BYTES = 2**13


@dataclass(frozen=True)
class ModelResponse:
    """A model's answer, with the bytes that it came in."""

    answer: ModelAnswer
    http: WholeResponse


@dataclass(eq=False)
class ModelRefusal(McpyardError):
    """A model's service gave no answer to one request. Whose fault that is has yet to be found."""

    words: str
    is_transient: bool = True
    is_about_quota: bool = False
    retry_after: float | None = None
    http: WholeResponse | None = None
    """The response, if one came."""
    discarded: Message | None = None
    """An answer that stopped abnormally, whose tokens the service has counted all the same."""

    def __str__(self) -> str:
        return self.words


def read_response(
    wire_format: WireFormat, http: WholeResponse, retry_after: str, position: int
) -> ModelResponse:
    """Return the answer in a response, or raise `ModelRefusal`."""
    text = _shortened(http.body[:4000].decode(errors="replace"))
    if http.status != 200:
        raise _refusal(f"HTTP {http.status}: {text}", http, _error_in(http.body), retry_after)

    try:
        body = _whole_body(wire_format, http)
        if body.get("error"):  # A service that has already sent its 200 reports a failure in the body.
            raise _refusal(f"It reported an error: {_shortened(str(body['error']))}", http, body["error"])
        answer = wire_format.read_answer(body, position)
    except ValueError:
        raise ModelRefusal(f"Its answer is incomplete or malformed: {text}", http=http) from None

    if answer.abnormal_stop or answer.error:
        why = _shortened(f"{answer.abnormal_stop} {answer.error or ''}".strip())
        refusal = _refusal(f"It broke off its answer: {why}", http, answer.error)
        refusal.discarded = answer.message
        raise refusal
    return ModelResponse(answer, http)


def without_usage_chunk(http: WholeResponse) -> WholeResponse:
    """Return a Chat Completions stream without its chunk of counts. That has no choice to read."""
    if not _is_stream(http):
        return http
    kept = []
    for event in _events(http):
        chunk = _event_value(event)
        if chunk.get("choices") or not chunk.get("usage"):
            kept.append(event.encode())
    return WholeResponse(http.status, http.content_type, b"".join(kept))


def _is_stream(http: WholeResponse) -> bool:
    return http.content_type.lower().startswith("text/event-stream")


def _events(http: WholeResponse) -> Iterator[ServerSentEvent]:
    """Yield a stream's events. Only a few exist at a time, which spares the garbage collector."""
    parser = EventParser(len(http.body))
    stream = http.body + b"\n\n"  # Some services don't end the last event.
    for start in range(0, len(stream), _PIECE_BYTES):
        yield from parser.feed(stream[start : start + _PIECE_BYTES])


def _event_value(event: ServerSentEvent) -> Json:
    data = event.data
    if not data:  # A comment, which keeps the connection alive.
        return {}
    if data.strip() == b"[DONE]":
        return END_OF_STREAM
    return parse_object(data)


def _whole_body(wire_format: WireFormat, http: WholeResponse) -> Json:
    """Return a response's JSON. For a stream, return its first error, or else its events joined."""
    if not _is_stream(http):
        return parse_object(http.body)
    events = [_event_value(event) for event in _events(http)]
    for event in events:
        if event.get("error") or event.get("type") == "error":
            return {"error": event.get("error") or event}
    return wire_format.join_stream(events)


def _error_in(body: bytes) -> Any:
    try:
        return parse_object(body).get("error")
    except ValueError:
        return None


def _refusal(words: str, http: WholeResponse, error: Any, retry_after: str = "") -> ModelRefusal:
    """Return the refusal that a status and an error object amount to."""
    if not isinstance(error, dict):
        error = {}
    status = http.status
    if status == 200:  # A router gives the real status as the code. Without one, another try may work.
        status = error["code"] if isinstance(error.get("code"), int) else 500

    seconds = None
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        seconds = float(retry_after)

    codes = {str(error.get("code")), str(error.get("type"))}
    is_rate_limited = status == 429 or bool(codes & _RATE_LIMITED)
    is_out_of_money = status == 402 or bool(codes & _OUT_OF_MONEY)
    is_transient = status >= 500 or status in _TRANSIENT_STATUSES
    if is_out_of_money:
        # OpenRouter holds credit back for requests in flight, and says when to come again.
        is_transient = status == 402 and seconds is not None
    return ModelRefusal(words, is_transient, is_out_of_money or is_rate_limited, seconds, http)


def _shortened(text: str) -> str:
    if len(text) <= 500:
        return text
    return text[:500] + "…"
