"""The record of a conversation, and the two tools that a conversation adds to an environment's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mcpyard.calls import Actor, Call

MESSAGE_TOOL = "message_user"
"""Says something to the user. Its use is recorded as a message, and never as a call."""
WAIT_TOOL = "wait"
CLOCK_TOOL = "$clock"
"""Moves a state's clock on. A state takes it as a call, so whatever repeats calls repeats the jump too."""
END = "end"
"""The cause of the entry in which the user leaves."""
MAX_WAIT_SECONDS = 366 * 86_400

MESSAGE_LISTING: dict[str, Any] = {
    "name": MESSAGE_TOOL,
    "description": "Send the user a message, and get their answer. The answer is null once they have left.",
    "inputSchema": {
        "type": "object",
        "properties": {"message": {"type": "string", "description": "What to say to the user."}},
        "required": ["message"],
        "additionalProperties": False,
    },
}
WAIT_LISTING: dict[str, Any] = {
    "name": WAIT_TOOL,
    "description": "Let time pass. The wait ends early if something happens.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "seconds": {
                "type": "integer",
                "description": "How long to wait, at most.",
                "minimum": 1,
                "maximum": MAX_WAIT_SECONDS,
            }
        },
        "required": ["seconds"],
        "additionalProperties": False,
    },
}
MESSAGE_TOOL_NOTE = (
    f"The user reads only what you send with the tool {MESSAGE_TOOL}, which returns their answer. "
    "Send every question and reply that way, and go on until they have left."
)


@dataclass(frozen=True, slots=True)
class Entry:
    """A message, a call, or else a mark: an event has fired, or the user has left."""

    by: Actor
    turn: int
    """The prompt opens turn 0, and each `[[turn]]` the next."""
    after: int
    """How many of the agent's calls came before it."""
    text: str | None = None
    call: Call | None = None
    cause: str = ""
    """Why the user or the world acted: "prompt", "turn", "fact NAME", "rule NAME", "event NAME",
    "function", "model", "wait" or "end"."""
    last: bool = False
    """Whether these are the user's last words."""


def timeline(transcript: Sequence[Entry], calls: Sequence[Call]) -> Iterator[Entry]:
    """Yield a transcript's entries, with an entry for each of the agent's calls in its place."""
    turn = 0
    placed = 0
    for entry in transcript:
        for index in range(placed, min(entry.after, len(calls))):
            yield Entry("agent", turn, index, call=calls[index])
        placed = max(placed, entry.after)
        turn = entry.turn
        yield entry
    for index in range(placed, len(calls)):
        yield Entry("agent", turn, index, call=calls[index])


def executed_in_order(transcript: Sequence[Entry], calls: Sequence[Call]) -> list[Call]:
    """Return everybody's calls that reached the environment, in the order in which it ran them."""
    if not transcript:
        executed = [call for call in calls if call.step is not None]
        return sorted(executed, key=lambda call: call.step or 0)

    # In a conversation, calls run one at a time.
    executed = []
    for entry in timeline(transcript, calls):
        if entry.call is not None and entry.call.step is not None:
            executed.append(entry.call)
    return executed


def took_effect(call: Call) -> bool:
    """Return whether a call of the agent ran, so that events can depend on it and a replay must repeat it."""
    return call.step is not None or (call.tool == WAIT_TOOL and call.outcome == "ok")


def agent_messages(transcript: Sequence[Entry]) -> list[str]:
    """Return what the agent has said, in order."""
    return [entry.text for entry in transcript if entry.by == "agent" and entry.text is not None]
