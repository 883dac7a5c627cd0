"""An episode's timeline: its calls, a model's words between them, and what the user and the world did."""

from collections.abc import Iterator

from mcpyard.calls import Call
from mcpyard.model_log import Message, ToolRequest
from mcpyard.reports.atif import answer_text
from mcpyard.reports.atif_conversation import OtherSteps
from mcpyard.reports.viewer.values import Json, as_text, changes_data
from mcpyard.results import Result
from mcpyard.transcript import Entry


def timeline_steps(result: Result) -> Iterator[Json]:
    """Yield an episode's steps in order. The `kind` of each is call, thought, message or mark."""
    entries = OtherSteps(result.transcript)
    # Our own loop sends every call that is well formed. Another agent may have tools of its own.
    unrouted = "malformed" if result.agent.startswith("model:") else "not routed"
    calls_made = 0

    for action in _agents_actions(result):
        if isinstance(action, Message):
            yield from map(_entry, entries.entries_before(action, calls_made))
            yield from _thoughts(action)
        elif isinstance(action, Call):
            yield from map(_entry, entries.entries_before(None, action.number - 1))
            yield _call(action)
            calls_made = max(calls_made, action.number)
        else:
            yield _unrouted_call(action, unrouted)
    yield from map(_entry, entries.entries_before(None, len(result.calls)))


def _agents_actions(result: Result) -> Iterator[Message | Call | ToolRequest]:
    """Yield a model's messages, the calls, and the requests that became no call, in order."""
    remaining = {call.number: call for call in result.calls}
    for message in result.messages:
        earlier = [number for number in remaining if number <= message.calls_before]
        yield from map(remaining.pop, earlier)
        yield message
        for request in message.requests:
            if request.call in remaining:
                yield remaining.pop(request.call)
            elif request.answer is not None:
                yield request
    yield from remaining.values()


def _thoughts(message: Message) -> Iterator[Json]:
    """Yield what a model wrote besides its replies."""
    if message.reasoning:
        yield {"kind": "thought", "text": as_text(message.reasoning)}
    if message.text.strip() and message.requests:
        yield {"kind": "thought", "text": as_text(message.text)}


def _entry(entry: Entry) -> Json:
    origin = {"by": entry.by, "turn": entry.turn, "cause": entry.cause}
    if entry.call is not None:
        return _call(entry.call) | origin
    if entry.text is not None:
        return {"kind": "message", "text": as_text(entry.text)} | origin
    return {"kind": "mark"} | origin


def _call(call: Call) -> Json:
    return {
        "kind": "call",
        "by": call.by,
        "number": call.number,
        "tool": as_text(call.tool, 200),
        "arguments": as_text(call.arguments),
        "outcome": call.outcome,
        "answer": as_text(answer_text(call)),
        "started": call.started,
        "seconds": call.seconds,
        "fault": call.fault,
        "bug": call.bug,
        **changes_data(call.changes),
    }


def _unrouted_call(request: ToolRequest, outcome: str) -> Json:
    return {
        "kind": "call",
        "by": "agent",
        "tool": as_text(request.tool, 200),
        "arguments": as_text(request.arguments),
        "outcome": outcome,
        "answer": as_text(request.answer),
        **changes_data([]),
    }
