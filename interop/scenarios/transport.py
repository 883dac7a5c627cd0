"""Transports, headers, sessions and tokens."""

import base64
from collections.abc import Iterator
from itertools import dropwhile

from mcpyard.interop.judge import Seen, params, show
from mcpyard.interop.reply import plain_event
from mcpyard.interop.scenario import AFTER, LAST_LEGACY, LIST, MODERN, WRITE, Scenario, Server, Use
from mcpyard.interop.scenarios import sections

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
_LONG = Use(arguments={"text": "two\nlines"}, result={"content": [{"type": "text", "text": "é\n" * 100_000}]})


def _decoded(value: str) -> str:
    if not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[9:-2]).decode()
    except ValueError:
        return value


def _accepts_both(seen: Seen) -> Iterator[str]:
    for entry in seen.requests():
        accept = entry.request.header("accept")
        if not all(kind in accept.lower() for kind in ("application/json", "text/event-stream")):
            yield f"Expected Accept to list application/json and text/event-stream, and got {show(accept)}."


def _names_the_request(seen: Seen) -> Iterator[str]:
    sent = seen.requests("tools/list", "tools/call")
    if seen.stage.revision != MODERN:
        sent += [entry for entry in seen.wire if entry.message.get("method") == "notifications/initialized"]
    for entry in sent:
        wanted = {"mcp-protocol-version": seen.stage.revision}
        if seen.stage.revision != MODERN and entry.request.header("mcp-protocol-version"):
            continue  # The agreed value is only recommended. The revision scenarios check it.
        if seen.stage.revision == MODERN:
            wanted |= {"mcp-method": entry.message["method"], "mcp-name": params(entry).get("name")}
        for name, value in wanted.items():
            if value and _decoded(got := entry.request.header(name)) != value:
                yield f"Expected the header {name}: {value:.100}, and got {show(got or None)}."


def _mirrors_arguments(seen: Seen) -> Iterator[str]:
    wanted = {"region": "us-west1", "greeting": " héllo\n", "shard": "42", "dry": "false", "unused": ""}
    for entry in seen.requests("tools/call")[:1]:
        for name, value in wanted.items():
            if _decoded(got := entry.request.header(f"mcp-param-{name}")) != value:
                yield f"Expected mcp-param-{name}: {show(value or None)}, and got {show(got or None)}."


def _sends_the_session(seen: Seen) -> Iterator[str]:
    given = b"".join(entry.sent for entry in seen.requests("initialize")).decode("latin-1")
    for entry in seen.wire:
        method, session = entry.message.get("method"), entry.request.header("mcp-session-id")
        is_later = method in ("notifications/initialized", "tools/list", "tools/call")
        if is_later and f"mcp-session-id: {session}\r\n" not in given:
            yield f"Expected {method} to carry the session's id, and got {show(session or None)}."


def _ends_the_session(seen: Seen) -> Iterator[str]:
    if not any(e.request.method == "DELETE" and e.request.header("mcp-session-id") for e in seen.wire):
        yield "Expected a DELETE with the session's id before the client left, and none came."


def _always_authorized(seen: Seen) -> Iterator[str]:
    """A client may wait for a 401 before it first shows its token."""
    since = [*dropwhile(lambda entry: not entry.request.header("authorization"), seen.wire)] or seen.wire
    if refused := [entry for entry in since if entry.sent.startswith(b"HTTP/1.1 401")]:
        what = refused[0].message.get("method", refused[0].request.method)
        yield f"Expected the bearer token on every request, and {show(what)} lacked it."


def _one_message_a_line(seen: Seen) -> Iterator[str]:
    for entry in [entry for entry in seen.wire if entry.request.method == "POST" and not entry.message][:1]:
        line = entry.request.body.decode(errors="replace")
        yield f"Expected a whole message on each line, and got {show(line)}."


SCENARIOS = [
    Scenario(
        "plain", "must", "A list and two calls, answered in JSON", sections.REPLIES, [LIST, WRITE, AFTER]
    ),
    Scenario(
        "sse-replies",
        "must",
        "Every answer is an event stream, and Accept must list both types",
        sections.SENDING,
        [LIST, WRITE, AFTER],
        Server(frame=plain_event, type_suffix="; charset=utf-8"),
        check=_accepts_both,
        must_work=True,
    ),
    Scenario(
        "request-headers",
        "must",
        "MCP-Protocol-Version and, since 2026, Mcp-Method and Mcp-Name match the request",
        sections.VERSION_HEADER,
        server=Server(type_suffix="; charset=utf-8"),
        since="2025-06-18",
        streamable=True,
        check=_names_the_request,
    ),
    Scenario(
        "param-headers",
        "must",
        "Arguments marked x-mcp-header are mirrored in headers, in Base64 where needed",
        sections.PARAM_HEADERS,
        [LIST, Use(arguments=_MIRRORED, schema=_HEADER_SCHEMA)],
        since=MODERN,
        check=_mirrors_arguments,
    ),
    Scenario(
        "session-id",
        "must",
        "The session's id goes with every later request",
        sections.SESSIONS,
        until=LAST_LEGACY,
        streamable=True,
        check=_sends_the_session,
    ),
    Scenario(
        "session-none",
        "must",
        "The server gives out no session id",
        sections.SESSIONS,
        server=Server(sessions=False),
        until=LAST_LEGACY,
        streamable=True,
    ),
    Scenario(
        "session-delete",
        "should",
        "The client ends its session when it leaves",
        sections.SESSIONS,
        until=LAST_LEGACY,
        streamable=True,
        check=_ends_the_session,
    ),
    Scenario(
        "bearer-token",
        "must",
        "A bearer token goes with every request",
        sections.TOKENS,
        since="2025-03-26",
        feature="token",
        check=_always_authorized,
    ),
    Scenario(
        "old-sse",
        "must",
        "The HTTP+SSE transport of 2024-11-05",
        sections.OLD_SSE,
        [LIST, WRITE, AFTER],
        Server(revisions=["2024-11-05"]),
        feature="sse",
    ),
    Scenario(
        "stdio",
        "must",
        "stdio, with a long message and a server that logs much on standard error",
        sections.STDIO,
        [LIST, _LONG, AFTER],
        feature="stdio",
        check=_one_message_a_line,
    ),
]
