"""Server-sent events, as the HTML standard's section 9.2 defines them."""

import re
from dataclasses import dataclass, field

from mcpyard.gateway.wire import HttpError

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")
_BOM = b"\xef\xbb\xbf"


@dataclass(slots=True)
class ServerSentEvent:
    """The lines up to an empty one. Comments and fields other than data stay in `other_lines`."""

    data_lines: list[bytes] = field(default_factory=list)
    other_lines: list[bytes] = field(default_factory=list)

    @property
    def data(self) -> bytes:
        return b"\n".join(self.data_lines)

    @property
    def name(self) -> bytes:
        """The last `event` field, or the default, which is `message`."""
        name = b""
        for line in self.other_lines:
            if line.startswith(b"event:"):
                name = line.removeprefix(b"event:").removeprefix(b" ")
        return name or b"message"

    def encode(self) -> bytes:
        """Return the event's lines, and the empty line that ends it."""
        lines = self.other_lines + [b"data: " + line for line in self.data_lines]
        return b"".join(line + b"\n" for line in lines) + b"\n"


class EventParser:
    """Finds the events in a stream, whose bytes may be cut anywhere."""

    def __init__(self, max_event_bytes: int) -> None:
        self._max_event_bytes = max_event_bytes
        self._event = ServerSentEvent()
        self._event_bytes = 0
        self._line = bytearray()
        self._after_cr = False
        self._is_first_line = True

    def feed(self, piece: bytes) -> list[ServerSentEvent]:
        """Take the stream's next bytes, and return the events that they complete."""
        position = 0
        if self._after_cr and piece.startswith(b"\n"):
            position = 1  # The second half of a CRLF that was cut in two.
        self._after_cr = piece.endswith(b"\r")

        events = []
        while match := _LINE.match(piece, position):
            position = match.end()
            self._extend_line(match[0].rstrip(b"\r\n"))
            if line := self._end_line():
                self._add_to_event(line)
            else:
                events.append(self._end_event())

        self._extend_line(piece[position:])
        return events

    def _extend_line(self, part: bytes) -> None:
        self._line += part
        self._event_bytes += len(part)
        if self._event_bytes > self._max_event_bytes:
            raise HttpError(502, f"An event is larger than {self._max_event_bytes} bytes.")

    def _end_line(self) -> bytes:
        line = bytes(self._line)
        self._line.clear()
        if self._is_first_line:
            self._is_first_line = False
            return line.removeprefix(_BOM)
        return line

    def _add_to_event(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        if name == b"data":
            self._event.data_lines.append(value.removeprefix(b" "))
        else:
            self._event.other_lines.append(line)

    def _end_event(self) -> ServerSentEvent:
        event = self._event
        self._event = ServerSentEvent()
        self._event_bytes = 0
        return event
