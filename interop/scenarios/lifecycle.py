"""Opening a connection, agreeing on a revision, and falling back from one era to the other."""

import json
import re
from collections.abc import Iterator

from mcpyard.interop.judge import Seen, params, show
from mcpyard.interop.scenario import (
    AFTER,
    LAST_LEGACY,
    LIST,
    META,
    MODERN,
    REVISIONS,
    WRITE,
    Listing,
    Scenario,
    Server,
    Use,
)
from mcpyard.interop.scenarios import sections


def _shakes_hands(seen: Seen) -> Iterator[str]:
    wanted = ["initialize", "notifications/initialized"]
    methods = [entry.message.get("method") for entry in seen.wire]
    opening = [method for method in methods if method in (*wanted, "tools/list", "tools/call")]
    if opening[:1] != wanted[:1] or wanted[1] not in opening:
        yield f"Expected initialize and then notifications/initialized, and got {show(opening)}."
    elif opening[-1] == wanted[1] and "tools/call" in opening:  # It may race a request, but not all of them.
        yield "Expected notifications/initialized before the work, and it came last."
    for entry in seen.requests("initialize"):
        for key in sorted({"protocolVersion", "capabilities", "clientInfo"} - params(entry).keys()):
            yield f"Expected {key} in initialize, and it is missing."


def _is_json_rpc(seen: Seen) -> Iterator[str]:
    bare = [entry for entry in seen.wire if entry.message and entry.message.get("jsonrpc") != "2.0"]
    for entry in bare[:1]:
        yield f'Expected "jsonrpc": "2.0" in every message, and got {show(entry.message)}.'


def _fresh_ids(seen: Seen) -> Iterator[str]:
    used = set()
    for entry in seen.requests("initialize", "tools/list", "tools/call"):
        request, number = entry.request, entry.message["id"]
        opened = re.search(r"\nmcp-session-id: (\S+)", entry.sent.decode("latin-1"))
        session = opened[1] if opened else request.header("mcp-session-id") or request.query
        if entry.message["method"] == "initialize" and not session:
            continue  # It was turned away, and opened none.
        if type(number) not in (int, str):
            yield f"Expected a string or an integer as a request's id, and got {show(number)}."
        elif (key := (session, json.dumps(number))) in used:
            yield f"Expected a new id for each request of a session, and {show(number)} came twice."
        else:
            used.add(key)


def _carries_metadata(seen: Seen) -> Iterator[str]:
    for entry in seen.requests("server/discover", "tools/list", "tools/call"):
        meta = params(entry).get("_meta")
        for key in (f"{META}protocolVersion", f"{META}clientCapabilities"):
            if not isinstance(meta, dict) or key not in meta:
                yield f"Expected {key} in the _meta of {entry.message['method']}, and it is missing."


def _declined(seen: Seen) -> str | None:
    [revision] = seen.stage.server.revisions
    pretends = any("error" not in line for line in seen.lines)
    if (
        seen.stage.served
        or pretends
        or revision == seen.usual_revision
        or (seen.said and seen.said.timed_out)
    ):
        return None
    return f"The client doesn't speak {revision}, and stopped, as it may."


def _keeps_to_it(seen: Seen) -> Iterator[str]:
    [revision] = seen.stage.server.revisions
    for entry in seen.requests("tools/call")[-1:]:
        if (named := entry.request.header("mcp-protocol-version")) not in ("", revision):
            yield f"Expected the client to use {revision} or to stop, and it went on with {show(named)}."


def _disconnects(seen: Seen) -> Iterator[str]:
    if seen.stage.served:
        yield "Expected the client to disconnect from a server of the revision 1999-01-01, and it went on."


SCENARIOS = [
    Scenario(
        "handshake",
        "must",
        "initialize comes first and is followed by notifications/initialized",
        sections.HANDSHAKE,
        until=LAST_LEGACY,
        check=_shakes_hands,
    ),
    Scenario(
        "envelope",
        "must",
        "Every message says that it is JSON-RPC 2.0",
        sections.MESSAGES,
        check=_is_json_rpc,
    ),
    Scenario(
        "request-ids",
        "must",
        "No request id is used twice in a session",
        sections.MESSAGES,
        [LIST, WRITE, AFTER],
        until=LAST_LEGACY,
        check=_fresh_ids,
    ),
    Scenario(
        "request-metadata",
        "must",
        "Every request's _meta names the revision and the client's capabilities",
        sections.METADATA,
        since=MODERN,
        check=_carries_metadata,
    ),
    *(
        Scenario(
            f"revision-{revision}",
            "should",
            f"The server speaks only {revision}, and the client uses that or stops",
            sections.VERSIONS,
            server=Server(revisions=[revision]),
            excuse=_declined,
            check=_keeps_to_it,
        )
        for revision in REVISIONS
    ),
    Scenario(
        "revision-unknown",
        "should",
        "The server offers a revision that doesn't exist, and the client disconnects",
        sections.VERSIONS,
        [Listing(checked=False), Use(ends="error")],
        Server(revisions=["1999-01-01"]),
        until=LAST_LEGACY,
        check=_disconnects,
        may_leave=True,
    ),
    Scenario(
        "fallback-empty-400",
        "should",
        "A legacy server meets a modern request with an empty 400",
        sections.FALLBACK,
        server=Server(revisions=[LAST_LEGACY], rejection=(400, None)),
        since=MODERN,
        given=f"revision-{LAST_LEGACY}",
    ),
    Scenario(
        "fallback-unknown-method",
        "robustness",
        "A legacy server meets a modern request with 200 and the error -32601",
        server=Server(revisions=[LAST_LEGACY], rejection=(200, -32601)),
        since=MODERN,
        given=f"revision-{LAST_LEGACY}",
    ),
]
