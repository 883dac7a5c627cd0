"""What a conversation's user and world did, as steps of an ATIF trajectory."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from mcpyard.model_log import Message
from mcpyard.transcript import MESSAGE_TOOL, Entry


def steps_of_others(entry: Entry) -> Iterator[dict[str, Any]]:
    """Yield the step for a message or a call. In ATIF only the agent's steps may have tool calls."""
    extra: dict[str, Any] = {"by": entry.by, "turn": entry.turn, "cause": entry.cause}
    if entry.text is not None:
        yield {"source": "user", "message": entry.text, "extra": extra}
    elif entry.call is not None:
        call = entry.call
        extra |= {"tool": call.tool, "arguments": call.arguments, "changes": call.changes}
        yield {"source": "system", "message": f"The {entry.by} called {call.tool}.", "extra": extra}


class OtherSteps:
    """Places a transcript's entries between a model's messages."""

    def __init__(self, transcript: Sequence[Entry]) -> None:
        self._waiting = deque(transcript)
        self._unmatched_replies = 0
        """How many of the model's messages to the user have not been met in the transcript yet."""

    def before(self, message: Message | None, calls_made: int) -> Iterator[dict[str, Any]]:
        """Yield the steps that came before a model's next message. After its last, give None."""
        for entry in self.entries_before(message, calls_made):
            if entry.by != "agent":
                yield from steps_of_others(entry)

    def entries_before(self, message: Message | None, calls_made: int) -> Iterator[Entry]:
        """Yield the entries that came before a model's next message, with the agent's own among them."""
        while self._waiting and self._waiting[0].after <= calls_made:
            is_reply = self._waiting[0].by == "agent"
            if is_reply and self._unmatched_replies == 0 and message is not None:
                break
            if is_reply and self._unmatched_replies > 0:
                self._unmatched_replies -= 1
            yield self._waiting.popleft()

        if message is not None and _speaks_to_user(message):
            self._unmatched_replies += 1


def _speaks_to_user(message: Message) -> bool:
    """Return whether a message is a reply, or calls `message_user`, to which a client may add a prefix."""
    return not message.requests or any(request.tool.endswith(MESSAGE_TOOL) for request in message.requests)
