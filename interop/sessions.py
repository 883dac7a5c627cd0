"""Which session each exchange on the wire belongs to."""

import re
from collections.abc import Sequence

from mcpyard.gateway.wire_log import WireEntry

_WORK_PREFIXES = ("tools/", "resources/", "prompts/")


def is_work(method: object) -> bool:
    """Return whether a method is about tools, resources or prompts, and not about the connection."""
    return isinstance(method, str) and method.startswith(_WORK_PREFIXES)


def session_of(entry: WireEntry) -> str:
    """Return the session that a request opened or belongs to. The old transport has it in the query."""
    opened = re.search(r"\nmcp-session-id: (\S+)", entry.sent.decode("latin-1"))
    if opened:
        return opened[1]
    return entry.request.header("mcp-session-id") or entry.request.query


def without_throwaway_sessions(wire: Sequence[WireEntry]) -> list[WireEntry]:
    """Return the wire without the sessions that a client opened only to probe the server.

    Those are the sessions that were opened before the first work, and in which no work was ever done.
    """
    opened = []
    for entry in wire:
        method = entry.message.get("method")
        if is_work(method):
            break
        if method == "initialize" and session_of(entry):
            opened.append(session_of(entry))

    working = {session_of(entry) for entry in wire if is_work(entry.message.get("method"))}
    if working.isdisjoint(opened):  # The client never got to work, or it doesn't say in which session.
        return list(wire)
    throwaways = set(opened) - working
    return [entry for entry in wire if session_of(entry) not in throwaways]
