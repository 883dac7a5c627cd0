"""What was observed in one scenario: the store, the wire and the client's output."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mcpyard.changes import Change
from mcpyard.gateway.wire_log import WireEntry
from mcpyard.interop.responder import object_at
from mcpyard.interop.server_state import ServerState
from mcpyard.interop.sessions import session_of
from mcpyard.jsonrpc import Json


@dataclass
class ClientOutput:
    """What a driver printed, and how its process ended."""

    lines: list[Json] = field(default_factory=list)
    """One line for each step that the driver reported."""
    about: Json = field(default_factory=dict)
    """The line with the client's `name`, and the features that its driver `can` use."""
    ending: str = ""
    """How the process ended, in words."""
    timed_out: bool = False
    seconds: float = 0.0

    def line(self, index: int) -> Json | None:
        """Return the line of a step, if the driver printed it."""
        if index < len(self.lines):
            return self.lines[index]
        return None

    def can(self, feature: str) -> bool:
        """Return whether the driver said that it can use an optional feature."""
        features = self.about.get("can")
        return isinstance(features, list) and feature in features


@dataclass(frozen=True)
class Observation:
    """All that a scenario's verdict rests on."""

    server: ServerState
    wire: Sequence[WireEntry]
    changes: Sequence[Change]
    output: ClientOutput = field(default_factory=ClientOutput)
    has_driver: bool = True
    """False for a client that takes a prompt, and so prints nothing."""
    plain_revision: str | None = None
    """The revision that the client chose in the scenario `plain`."""
    fails_plain: bool = False
    """Whether a step failed even in `plain`, so that no other scenario can be blamed for such a failure."""

    def requests(self, *methods: str) -> list[WireEntry]:
        """Return the JSON-RPC requests with these methods, or all requests."""
        requests = [entry for entry in self.wire if "id" in entry.message and "method" in entry.message]
        if not methods:
            return requests
        return [entry for entry in requests if entry.message["method"] in methods]

    def calls(self, tool: str) -> list[WireEntry]:
        """Return the requests that call a tool."""
        return [entry for entry in self.requests("tools/call") if params(entry).get("name") == tool]

    def calling_sessions(self) -> list[str]:
        """Return the sessions in which the client called a tool."""
        return list(dict.fromkeys(session_of(entry) for entry in self.requests("tools/call")))

    def stored(self, tool: str) -> list[Any]:
        """Return the arguments of each call of a tool that reached the store."""
        rows = [json.loads(change.after["name"]) for change in self.changes if change.after]
        return [arguments for name, arguments in rows if name == tool]


def params(entry: WireEntry) -> Json:
    """Return the params of the entry's JSON-RPC message."""
    return object_at(entry.message, "params")
