"""Transports, headers, sessions and tokens."""

import base64
import re
from collections.abc import Iterator

from mcpyard.gateway.wire_log import WireEntry
from mcpyard.interop.json_diff import show
from mcpyard.interop.observation import Observation, params
from mcpyard.interop.responder import plain_event
from mcpyard.interop.revisions import LAST_LEGACY, MODERN
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.steps import LIST, WRITE, WRITE_AFTER, CallStep

_MIRRORED = {"region": "us-west1", "greeting": " héllo\n", "shard": 42, "dry": False}
_HEADER_SCHEMA = {
    "properties": {
        "region": {"type": "string", "x-mcp-header": "Region"},
        "greeting": {"type": "string", "x-mcp-header": "Greeting"},
        "shard": {"type": "integer", "x-mcp-header": "Shard"},
        "dry": {"type": "boolean", "x-mcp-header": "Dry"},
        "unused": {"type": "string", "x-mcp-header": "Unused"},
    }
}
_LONG_CALL = CallStep(
    arguments={"text": "two\nlines"}, result={"content": [{"type": "text", "text": "é\n" * 100_000}]}
)


def _decode_header(value: str) -> str:
    """Return a header's text, which MCP wraps in Base64 if it isn't plain ASCII."""
    encoded = re.fullmatch(r"=\?base64\?(.*)\?=", value)
    if not encoded:
        return value
    try:
        return base64.b64decode(encoded[1]).decode()
    except ValueError:
        return value


def _show_header(value: str) -> str:
    """Return a header's value for a reason. An absent header shows as null."""
    return show(value or None)


def _check_accept(observed: Observation) -> Iterator[str]:
    for entry in observed.requests():
        accept = entry.request.header("accept")
        if "application/json" not in accept.lower() or "text/event-stream" not in accept.lower():
            yield f"Expected Accept to list application/json and text/event-stream, and got {show(accept)}."


def _check_request_headers(observed: Observation) -> Iterator[str]:
    if observed.server.revision == MODERN:
        return _check_modern_headers(observed)
    return _check_legacy_headers(observed)


def _check_modern_headers(observed: Observation) -> Iterator[str]:
    """Each request's headers must repeat its revision, its method and its tool."""
    for entry in observed.requests("tools/list", "tools/call"):
        expected = {
            "mcp-protocol-version": MODERN,
            "mcp-method": entry.message["method"],
            "mcp-name": params(entry).get("name"),
        }
        for name, value in expected.items():
            actual = entry.request.header(name)
            if value and _decode_header(actual) != value:
                yield f"Expected the header {name}: {value!s:.100}, and got {_show_header(actual)}."


def _check_legacy_headers(observed: Observation) -> Iterator[str]:
    """Each message after `initialize` must name a revision. That it is the agreed one is only advised."""
    revision = observed.server.revision
    if revision is None:
        return
    for entry in _after_initialize(observed):
        if not entry.request.header("mcp-protocol-version"):
            yield f"Expected the header mcp-protocol-version: {revision}, and got null."


def _after_initialize(observed: Observation) -> list[WireEntry]:
    """Return the messages that every legacy client sends once its session is open."""
    methods = ("notifications/initialized", "tools/list", "tools/call")
    return [entry for entry in observed.wire if entry.message.get("method") in methods]


def _check_param_headers(observed: Observation) -> Iterator[str]:
    calls = observed.requests("tools/call")
    if not calls:
        return

    expected = {"region": "us-west1", "greeting": " héllo\n", "shard": "42", "dry": "false", "unused": ""}
    for name, value in expected.items():
        actual = calls[0].request.header(f"mcp-param-{name}")
        if _decode_header(actual) != value:
            yield f"Expected mcp-param-{name}: {_show_header(value)}, and got {_show_header(actual)}."


def _check_session_id(observed: Observation) -> Iterator[str]:
    responses = b"".join(entry.sent for entry in observed.requests("initialize")).decode("latin-1")
    for entry in _after_initialize(observed):
        session = entry.request.header("mcp-session-id")
        was_given_out = f"mcp-session-id: {session}\r\n" in responses
        if not was_given_out:
            method = entry.message["method"]
            yield f"Expected {method} to carry the session's id, and got {_show_header(session)}."


def _check_session_deleted(observed: Observation) -> Iterator[str]:
    """Each session that did the work must be deleted. To delete a probe's session is not enough."""
    deletions = [entry for entry in observed.wire if entry.request.method == "DELETE"]
    deleted = {entry.request.header("mcp-session-id") for entry in deletions} - {""}
    if not deleted or not deleted.issuperset(observed.calling_sessions()):
        yield "Expected a DELETE with the session's id before the client left, and none came."


def _check_bearer_token(observed: Observation) -> Iterator[str]:
    """No request may get a 401 once the client has sent a token. It may wait for a 401 before the first."""
    first_with_token = 0
    for index, entry in enumerate(observed.wire):
        if entry.request.header("authorization"):
            first_with_token = index
            break

    for entry in observed.wire[first_with_token:]:
        if entry.sent.startswith(b"HTTP/1.1 401"):
            method = entry.message.get("method", entry.request.method)
            yield f"Expected the bearer token on every request, and {show(method)} lacked it."
            return


def _check_one_message_a_line(observed: Observation) -> Iterator[str]:
    """The stdio relay posts each line by itself, so each POST must hold a whole message."""
    for entry in observed.wire:
        if entry.request.method == "POST" and not entry.message:
            line = entry.request.body.decode(errors="replace")
            yield f"Expected a whole message on each line, and got {show(line)}."
            return


SCENARIOS = [
    Scenario(
        "plain",
        "must",
        "A list and two calls, answered in JSON",
        sections.REPLIES,
        [LIST, WRITE, WRITE_AFTER],
    ),
    Scenario(
        "sse-replies",
        "must",
        "Every answer is an event stream, and Accept must list both types",
        sections.SENDING,
        [LIST, WRITE, WRITE_AFTER],
        ServerConfig(framing=plain_event, content_type_suffix="; charset=utf-8"),
        check=_check_accept,
        steps_must_work=True,
    ),
    Scenario(
        "request-headers",
        "must",
        "MCP-Protocol-Version and, since 2026, Mcp-Method and Mcp-Name match the request",
        sections.VERSION_HEADER,
        server=ServerConfig(content_type_suffix="; charset=utf-8"),
        since="2025-06-18",
        streamable_only=True,
        check=_check_request_headers,
    ),
    Scenario(
        "param-headers",
        "must",
        "Arguments marked x-mcp-header are mirrored in headers, in Base64 where needed",
        sections.PARAM_HEADERS,
        [LIST, CallStep(arguments=_MIRRORED, schema=_HEADER_SCHEMA)],
        since=MODERN,
        check=_check_param_headers,
    ),
    Scenario(
        "session-id",
        "must",
        "The session's id goes with every later request",
        sections.SESSIONS,
        until=LAST_LEGACY,
        streamable_only=True,
        check=_check_session_id,
    ),
    Scenario(
        "session-none",
        "must",
        "The server gives out no session id",
        sections.SESSIONS,
        server=ServerConfig(sessions=False),
        until=LAST_LEGACY,
        streamable_only=True,
    ),
    Scenario(
        "session-delete",
        "should",
        "The client ends its session when it leaves",
        sections.SESSIONS,
        until=LAST_LEGACY,
        streamable_only=True,
        check=_check_session_deleted,
    ),
    Scenario(
        "bearer-token",
        "must",
        "A bearer token goes with every request",
        sections.TOKENS,
        since="2025-03-26",
        features=["token"],
        check=_check_bearer_token,
    ),
    Scenario(
        "old-sse",
        "must",
        "The HTTP+SSE transport of 2024-11-05",
        sections.OLD_SSE,
        [LIST, WRITE, WRITE_AFTER],
        ServerConfig(revisions=["2024-11-05"]),
        features=["sse"],
    ),
    Scenario(
        "stdio",
        "must",
        "stdio, with a long message and a server that logs much on standard error",
        sections.STDIO,
        [LIST, _LONG_CALL, WRITE_AFTER],
        features=["stdio"],
        check=_check_one_message_a_line,
    ),
]
