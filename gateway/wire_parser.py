"""The HTTP/1.1 messages in a stream, one event at a time. httptools does the parsing."""

import asyncio
from collections import deque
from dataclasses import dataclass

import httptools

MAX_HEAD_BYTES = 2**16

_READ_BYTES = 2**16
_HEAD_TOO_LARGE = "The headers are larger than 64 KiB."

Headers = list[tuple[str, str]]


class HttpError(Exception):
    """A message that breaks HTTP or a limit, with the status that says so."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(eq=False, slots=True)
class MessageHead:
    """All that comes before a body. A request has a method and a target, and a response has a status."""

    method: str
    target: str
    status: int
    version: str
    headers: Headers
    keep_alive: bool


class MessageParser:
    """Reads the requests, or the responses, of one connection.

    A message is a head, any number of pieces of its body, and then an empty piece.
    """

    def __init__(self, reader: asyncio.StreamReader, *, reads_requests: bool) -> None:
        self._reader = reader
        self._parser: httptools.HttpRequestParser | httptools.HttpResponseParser
        if reads_requests:
            self._parser = httptools.HttpRequestParser(self)
        else:
            self._parser = httptools.HttpResponseParser(self)

        self._events: deque[MessageHead | bytes] = deque()
        self._error: HttpError | None = None
        self._is_in_message = False
        self._target = b""
        self._fields: list[tuple[bytes, bytes]] = []
        self._bytes_without_event = 0

    @property
    def is_idle(self) -> bool:
        """Whether each message that has begun to arrive has been read to its end."""
        return not self._events and not self._is_in_message and self._error is None

    @property
    def has_whole_message(self) -> bool:
        """Whether the message that is being read has arrived to its end."""
        return b"" in self._events  # An empty piece marks the end of a body.

    async def next_head(self) -> MessageHead:
        """Return the next message's head. Raise `EOFError` if the peer leaves, or else `HttpError`."""
        while not self._events:
            await self.receive()
        head = self._events.popleft()
        assert isinstance(head, MessageHead)
        return head

    async def next_piece(self) -> bytes:
        """Return the next piece of the body, which is empty at its end. Raise as `next_head` does."""
        while not self._events:
            await self.receive()
        piece = self._events.popleft()
        assert isinstance(piece, bytes)
        return piece

    async def receive(self) -> None:
        """Wait for more bytes, and parse them. An error is raised only once the events before it are read."""
        if self._error is not None:
            raise self._error
        data = await self._reader.read(_READ_BYTES)
        if not data:
            raise EOFError

        self._feed(data)

        # httptools would buffer a header, or a trailer, of any size.
        self._bytes_without_event += len(data)
        if self._events:
            self._bytes_without_event = 0
        if self._bytes_without_event > MAX_HEAD_BYTES:
            self._error = HttpError(431, _HEAD_TOO_LARGE)

    def _feed(self, data: bytes) -> None:
        while data:
            try:
                self._parser.feed_data(data)
                return
            except httptools.HttpParserError as error:
                self._error = self._error or HttpError(400, f"Not valid HTTP/1.1: {error!s:.200}.")
                return
            except httptools.HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]

    def _without_upgrade(self) -> bytes:
        """Take back a message that offers another protocol, and return its head without that offer.

        httptools skips the body of such a request. Java's client sends one by default.
        """
        self._events.pop()
        head = self._events.pop()
        assert isinstance(head, MessageHead)
        if head.method in ("", "CONNECT"):
            self._error = HttpError(400, "No protocol but HTTP/1.1 is spoken here.")
            return b""

        self._parser = httptools.HttpRequestParser(self)
        headers = [(name, value) for name, value in head.headers if name != "upgrade"]
        return encode_head(f"{head.method} {head.target} HTTP/{head.version}", headers)

    # httptools calls these.

    def on_message_begin(self) -> None:
        self._is_in_message = True
        self._target = b""
        self._fields = []

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name, value))

    def on_headers_complete(self) -> None:
        size = len(self._target)
        headers = []
        for name, value in self._fields:
            size += len(name) + len(value) + len(": \r\n")
            headers.append((name.decode("latin-1").lower(), value.decode("latin-1").strip(" \t")))
        if size > MAX_HEAD_BYTES:
            self._error = HttpError(431, _HEAD_TOO_LARGE)
            raise self._error  # This stops httptools.

        parser = self._parser
        method = ""
        status = 0
        if isinstance(parser, httptools.HttpRequestParser):
            method = parser.get_method().decode("ascii")
        else:
            status = parser.get_status_code()
        target = self._target.decode("ascii")
        version = parser.get_http_version()
        self._events.append(MessageHead(method, target, status, version, headers, parser.should_keep_alive()))

    def on_body(self, piece: bytes) -> None:
        if piece:
            self._events.append(piece)

    def on_message_complete(self) -> None:
        self._is_in_message = False
        self._events.append(b"")


def encode_head(first_line: str, headers: Headers) -> bytes:
    """Return the bytes of a request's or a response's head."""
    lines = [f"{name}: {value}\r\n" for name, value in headers]
    return f"{first_line}\r\n{''.join(lines)}\r\n".encode("latin-1")
