"""Server-sent events, as the HTML standard's section 9.2 defines them."""

from dataclasses import dataclass, field

from mcpyard.gateway.wire import HttpError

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
        if self._after_cr:
            piece = piece.removeprefix(b"\n")  # The second half of a CRLF that was cut in two.
        self._after_cr = piece.endswith(b"\r")

        lines = piece.splitlines()  # Unlike a string, bytes split only at CR, LF and CRLF.
        unfinished = b""
        if lines and not piece.endswith((b"\r", b"\n")):
            unfinished = lines.pop()
        if lines:
            lines[0] = self._end_line(lines[0])
        self._line += unfinished

        events = []
        for line in lines:
            if line:
                self._add_to_event(line)
            else:
                events.append(self._end_event())
        self._check_size(self._event_bytes + len(self._line))
        return events

    def _check_size(self, event_bytes: int) -> None:
        if event_bytes > self._max_event_bytes:
            raise HttpError(502, f"An event is larger than {self._max_event_bytes} bytes.")

    def _end_line(self, last_part: bytes) -> bytes:
        """Return the whole of a line that earlier pieces may have begun."""
        line = bytes(self._line) + last_part
        self._line.clear()
        if self._is_first_line:
            self._is_first_line = False
            return line.removeprefix(_BOM)
        return line

    def _add_to_event(self, line: bytes) -> None:
        self._event_bytes += len(line)
        name, _, value = line.partition(b":")
        if name == b"data":
            self._event.data_lines.append(value.removeprefix(b" "))
        else:
            self._event.other_lines.append(line)

    def _end_event(self) -> ServerSentEvent:
        self._check_size(self._event_bytes)
        event = self._event
        self._event = ServerSentEvent()
        self._event_bytes = 0
        return event
