"""Opening a connection, agreeing on a revision, and falling back from one era to the other."""

from collections.abc import Iterator
from functools import partial

from mcpyard.interop.json_diff import show
from mcpyard.interop.observation import Observation, params
from mcpyard.interop.revisions import LAST_LEGACY, META_CAPABILITIES, META_REVISION, MODERN, REVISIONS
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.sessions import session_of
from mcpyard.interop.steps import LIST, WRITE, WRITE_AFTER, CallStep, ListStep

_INITIALIZED = "notifications/initialized"


def _check_handshake(observed: Observation) -> Iterator[str]:
    """The session that made the first call must have been opened properly, whatever others there were."""
    openings = {session_of(entry) for entry in observed.requests("initialize")}
    judged = openings.intersection(observed.calling_sessions()[:1])

    methods = []
    for entry in observed.wire:
        method = entry.message.get("method")
        is_in_another_session = judged and session_of(entry) in openings - judged
        if method in ("initialize", _INITIALIZED, "tools/list", "tools/call") and not is_in_another_session:
            methods.append(method)

    if _INITIALIZED not in methods or methods[0] != "initialize":
        yield f"Expected initialize and then notifications/initialized, and got {show(methods)}."
    elif methods[-1] == _INITIALIZED and "tools/call" in methods:
        # The notification may lose a race with one request, but not with all of them.
        yield "Expected notifications/initialized before the work, and it came last."

    for entry in observed.requests("initialize"):
        for key in ("capabilities", "clientInfo", "protocolVersion"):
            if key not in params(entry):
                yield f"Expected {key} in initialize, and it is missing."


def _check_envelope(observed: Observation) -> Iterator[str]:
    for entry in observed.wire:
        if entry.message and entry.message.get("jsonrpc") != "2.0":
            yield f'Expected "jsonrpc": "2.0" in every message, and got {show(entry.message)}.'
            return


def _check_request_ids(observed: Observation) -> Iterator[str]:
    used = set()
    for entry in observed.requests("initialize", "tools/list", "tools/call"):
        session = session_of(entry)
        if entry.message["method"] == "initialize" and not session:
            continue  # The server turned it away, so it belongs to no session.

        request_id = entry.message["id"]
        if type(request_id) not in (int, str):
            yield f"Expected a string or an integer as a request's id, and got {show(request_id)}."
        elif (session, request_id) in used:
            yield f"Expected a new id for each request of a session, and {show(request_id)} came twice."
        else:
            used.add((session, request_id))


def _check_metadata(observed: Observation) -> Iterator[str]:
    for entry in observed.requests("server/discover", "tools/list", "tools/call"):
        meta = params(entry).get("_meta")
        for key in (META_REVISION, META_CAPABILITIES):
            if not isinstance(meta, dict) or key not in meta:
                yield f"Expected {key} in the _meta of {entry.message['method']}, and it is missing."


def _skip_if_declined(revision: str, observed: Observation) -> str | None:
    """Skip a client that stopped cleanly at a revision which isn't its own."""
    went_on = observed.server.work_began
    reported_success = any("error" not in line for line in observed.output.lines)
    if went_on or reported_success or observed.output.timed_out or revision == observed.plain_revision:
        return None
    return f"The client doesn't speak {revision}, and stopped, as it may."


def _check_revision_header(revision: str, observed: Observation) -> Iterator[str]:
    calls = observed.requests("tools/call")
    if not calls:
        return
    named = calls[-1].request.header("mcp-protocol-version")
    if named and named != revision:
        yield f"Expected the client to use {revision} or to stop, and it went on with {show(named)}."


def _check_disconnects(observed: Observation) -> Iterator[str]:
    if observed.server.work_began:
        yield "Expected the client to disconnect from a server of the revision 1999-01-01, and it went on."


def _skip_if_legacy_first(observed: Observation) -> str | None:
    requests = observed.requests()
    if requests and requests[0].message["method"] == "initialize":
        return "The client opens with initialize, so it has no need to fall back."
    return None


def _single_revision_scenario(revision: str) -> Scenario:
    return Scenario(
        f"revision-{revision}",
        "should",
        f"The server speaks only {revision}, and the client uses that or stops",
        sections.VERSIONS,
        server=ServerConfig(revisions=[revision]),
        skip_reason=partial(_skip_if_declined, revision),
        check=partial(_check_revision_header, revision),
    )


SCENARIOS = [
    Scenario(
        "handshake",
        "must",
        "initialize comes first and is followed by notifications/initialized",
        sections.HANDSHAKE,
        until=LAST_LEGACY,
        check=_check_handshake,
    ),
    Scenario(
        "envelope",
        "must",
        "Every message says that it is JSON-RPC 2.0",
        sections.MESSAGES,
        check=_check_envelope,
    ),
    Scenario(
        "request-ids",
        "must",
        "No request id is used twice in a session",
        sections.MESSAGES,
        [LIST, WRITE, WRITE_AFTER],
        until=LAST_LEGACY,
        check=_check_request_ids,
    ),
    Scenario(
        "request-metadata",
        "must",
        "Every request's _meta names the revision and the client's capabilities",
        sections.METADATA,
        since=MODERN,
        check=_check_metadata,
    ),
    *map(_single_revision_scenario, REVISIONS),
    Scenario(
        "revision-unknown",
        "should",
        "The server offers a revision that doesn't exist, and the client disconnects",
        sections.VERSIONS,
        [ListStep(checked=False), CallStep(expect="error")],
        ServerConfig(revisions=["1999-01-01"]),
        until=LAST_LEGACY,
        check=_check_disconnects,
        for_proxies=False,
        may_exit=True,
    ),
    Scenario(
        "fallback-empty-400",
        "should",
        "A legacy server meets a modern request with an empty 400",
        sections.FALLBACK,
        server=ServerConfig(revisions=[LAST_LEGACY], rejection=(400, None)),
        skip_reason=_skip_if_legacy_first,
        since=MODERN,
        requires=f"revision-{LAST_LEGACY}",
    ),
    Scenario(
        "fallback-unknown-method",
        "robustness",
        "A legacy server meets a modern request with 200 and the error -32601",
        server=ServerConfig(revisions=[LAST_LEGACY], rejection=(200, -32601)),
        skip_reason=_skip_if_legacy_first,
        since=MODERN,
        requires=f"revision-{LAST_LEGACY}",
    ),
]
