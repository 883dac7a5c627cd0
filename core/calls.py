"""The record of one tool call."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from mcpyard.changes import Change

CALL_HEADER = "mcpyard-call"
"""The gateway numbers each call in this header, and the environment reports effects by that number."""
IMPATIENT_HEADER = "mcpyard-impatient"
"""Our own agents have no timeout, as our slowness could trip it. This asks the gateway to end a hang."""
MAX_KEPT_BYTES = 2**18
"""A larger result is recorded by its size and hash."""
MAX_KEPT_DEPTH = 64
"""Arguments and results that nest deeper are left out of the record."""

Actor = Literal["agent", "user", "world"]
Outcome = Literal["ok", "tool_error", "protocol_error", "input_required", "refused", "unanswered"]


@dataclass(slots=True)
class Effect:
    """What a call did, as the environment reports it on the control channel."""

    call: int | None
    step: int
    changes: list[Change]
    bug: str | None = None


@dataclass(slots=True)
class Call:
    """A tool call as the gateway saw it, joined with its effect."""

    number: int
    tool: str
    arguments: Any
    started: float = 0.0
    """Seconds after the episode's route opened."""
    seconds: float = 0.0
    outcome: Outcome = "unanswered"
    result: dict[str, Any] | None = None
    error: str | None = None
    step: int | None = None
    """Its place in the order in which the environment ran calls, or None if it never ran."""
    changes: list[Change] = field(default_factory=list)
    bug: str | None = None
    """The traceback, if the tool crashed. The agent never sees it."""
    fault: str | None = None
    """The kind of fault that the gateway put in its way. `outcome` is what the agent got."""
    by: Actor = "agent"
    """Who made the call, and so its changes. The user's and the world's calls are in the transcript."""


CallListener = Callable[[Call], None]


@dataclass(slots=True)
class Reply:
    """What a tool call came to, as its caller sees it. If it failed, `text` says why."""

    text: str
    value: Any = None
    """The structured result."""
    changes: list[Change] = field(default_factory=list)
    bug: str | None = None
    outcome: Outcome = "ok"

    @property
    def failed(self) -> bool:
        return self.outcome != "ok"

    @property
    def data(self) -> Any:
        """The result as a script reads it: the structured one, or else the text, parsed if it is JSON."""
        if self.failed:
            return self.text
        if self.value is not None:
            return self.value
        try:
            return json.loads(self.text)
        except ValueError:
            return self.text

    def as_result(self) -> dict[str, Any]:
        """Return the reply in the shape of MCP's result of a tool call."""
        result = {"content": [{"type": "text", "text": self.text}], "isError": self.failed}
        if not self.failed:
            result["structuredContent"] = self.value
        return result
