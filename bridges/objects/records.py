"""An episode's record in the form that a benchmark's grader is given."""

from typing import Any

from mcpyard.calls import Call
from mcpyard.task import Task
from mcpyard.transcript import END, executed_in_order, timeline
from mcpyard.verdict import Evidence

Event = dict[str, Any]
"""The fields of an `Action` or of a `Speech`."""


def record_of(task: Task, evidence: Evidence) -> list[list[Event]]:
    """Return each turn's messages and calls. A call that never ran, or that crashed, is left out."""
    if not evidence.transcript:
        calls = [_action(call) for call in executed_in_order((), evidence.calls) if not call.bug]
        return [[{"by": "user", "text": task.full_prompt}, *calls, {"by": "agent", "text": evidence.reply}]]

    turns: dict[int, list[Event]] = {}
    for entry in timeline(evidence.transcript, evidence.calls):
        events = turns.setdefault(entry.turn, [])
        if entry.text is not None:
            events.append({"by": entry.by, "text": entry.text})
        elif entry.call is not None and entry.call.step is not None and not entry.call.bug:
            events.append(_action(entry.call))
    return list(turns.values())


def is_cut_short(evidence: Evidence) -> bool:
    """Return whether a conversation ended before its user had left."""
    return bool(evidence.transcript) and not any(entry.cause == END for entry in evidence.transcript)


def _action(call: Call) -> Event:
    return {"by": call.by, "tool": call.tool, "arguments": call.arguments}
