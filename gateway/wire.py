"""HTTP/1.1 on a pair of streams, for both sides of the proxy. h11 does the parsing.

A general client costs more CPU than the tool call that it carries, and a general server can neither sit
on a sandbox's tunnel nor cut a connection on purpose. Messages are always framed anew on the way out.
"""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from http.client import responses

import h11

from mcpyard.streams import Writer

ARRIVAL_SECONDS = 10.0
"""A request must be whole this long after its first byte."""
MAX_HEAD_BYTES = 2**16

LAST_CHUNK = b"0\r\n\r\n"
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"

_READ_BYTES = 2**16
_HEAD_TOO_LARGE = "The headers are larger than 64 KiB."
_HOP_BY_HOP_HEADERS = frozenset(
    {"connection", "content-length", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
)

Headers = list[tuple[str, str]]


class HttpError(Exception):
    """A message that breaks HTTP or a limit, with the status that says so."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


BROKEN = (OSError, EOFError, HttpError)
"""What reading from a peer can raise."""


@dataclass(frozen=True, eq=False)
class HttpMessage:
    """What requests and responses have in common."""

    headers: Headers
    """In order, with repeats, and with names in lower case."""

    def header(self, name: str) -> str:
        """Return a header's values, joined by commas. A header that is absent gives an empty string."""
        return ", ".join([value for key, value in self.headers if key == name])


@dataclass(frozen=True, eq=False)
class HttpRequest(HttpMessage):
    """A request from a client. Its body is empty until `RequestReader.read_body` has read it."""

    method: str
    path: str
    query: str = ""
    body: bytes = b""
    keep_alive: bool = True


@dataclass(frozen=True, eq=False)
class HttpResponse(HttpMessage):
    """A server's response, whose body is still to be read."""

    status: int
    body: "BodyReader"

    @property
    def is_event_stream(self) -> bool:
        return self.header("content-type").lower().startswith("text/event-stream")


# Reading


class BodyReader:
    """Reads the body of the message whose head was parsed last."""

    def __init__(self, reader: asyncio.StreamReader, parser: h11.Connection, declared_bytes: int) -> None:
        self._reader = reader
        self._parser = parser
        self._declared_bytes = declared_bytes

    async def stream(self) -> AsyncIterator[bytes]:
        """Yield the body's bytes as they arrive. Trailers are dropped."""
        while True:
            event = await _next_event(self._reader, self._parser)
            if not isinstance(event, h11.Data):
                return
            yield bytes(event.data)

    async def read(self, limit: int) -> bytes:
        """Return the whole body, or raise `HttpError` as soon as it is known to be over the limit."""
        too_large = f"The body is larger than {limit} bytes."
        if self._declared_bytes > limit:
            raise HttpError(413, too_large)

        body = bytearray()
        async for piece in self.stream():
            body += piece
            if len(body) > limit:
                raise HttpError(413, too_large)
        return bytes(body)


class RequestReader:
    """Reads the requests that arrive on one connection: for each, `read_head` and then `read_body`."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self._parser = _new_parser(h11.SERVER)

    async def wait_for_request(self) -> bool:
        """Wait for the first bytes of the next request. Return False if the client has closed instead."""
        buffered, _ = self._parser.trailing_data
        if buffered:
            return True

        data = await self._reader.read(_READ_BYTES)
        self._parser.receive_data(data)
        return bool(data)

    async def read_head(self) -> HttpRequest:
        """Return the next request without its body, so that the caller can choose the body's limit."""
        head = await _next_event(self._reader, self._parser)
        assert isinstance(head, h11.Request)

        is_http_1 = head.http_version in (b"1.0", b"1.1")
        is_usual_method = head.method.isalpha() and head.method.isupper()
        if not (is_http_1 and is_usual_method and head.target.startswith(b"/")):
            raise HttpError(400, "Not an HTTP/1.1 request.")

        message = HttpMessage(_decoded_headers(head))
        asks_to_close = "close" in message.header("connection").lower()
        keep_alive = head.http_version == b"1.1" and not asks_to_close
        path, _, query = head.target.decode("ascii").partition("?")
        return HttpRequest(message.headers, head.method.decode("ascii"), path, query, keep_alive=keep_alive)

    async def read_body(self, request: HttpRequest, limit: int) -> HttpRequest:
        """Return the request that `read_head` gave, with its body."""
        body = await BodyReader(self._reader, self._parser, _declared_bytes(request)).read(limit)

        # h11 pauses until it has sent a response itself. Ours go past it, so each request gets a new parser.
        buffered, _ = self._parser.trailing_data
        self._parser = _new_parser(h11.SERVER)
        if buffered:
            self._parser.receive_data(buffered)
        return replace(request, body=body)


class ClientConnection:
    """Our connection to a server. It carries one request at a time."""

    def __init__(self, reader: asyncio.StreamReader, writer: Writer) -> None:
        self._reader = reader
        self._writer = writer
        self._parser = _new_parser(h11.CLIENT)

    @property
    def is_reusable(self) -> bool:
        """Whether the last response was read to its end, and the server has kept the connection open."""
        is_idle = self._parser.our_state is h11.DONE and self._parser.their_state is h11.DONE
        surplus, _ = self._parser.trailing_data
        return is_idle and not surplus and not self._reader.at_eof() and not self._writer.is_closing()

    async def request(self, method: str, target: str, headers: Headers, body: bytes) -> HttpResponse:
        """Send a request, and return the response as soon as its head has come."""
        if self._parser.our_state is h11.DONE:
            self._parser.start_next_cycle()
        self._send(method, target, headers, body)

        head = await _next_event(self._reader, self._parser)
        while not isinstance(head, h11.Response):  # An interim response, such as 100 Continue.
            head = await _next_event(self._reader, self._parser)

        message = HttpMessage(_decoded_headers(head))
        has_no_body = head.status_code in (204, 304)
        declared_bytes = 0 if has_no_body else _declared_bytes(message)
        body_reader = BodyReader(self._reader, self._parser, declared_bytes)
        return HttpResponse(message.headers, head.status_code, body_reader)

    def close(self) -> None:
        self._writer.close()

    def _send(self, method: str, target: str, headers: Headers, body: bytes) -> None:
        fields = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in _end_to_end(headers)]
        fields.append((b"content-length", b"%d" % len(body)))

        data = self._parser.send(h11.Request(method=method, target=target, headers=fields))
        data += self._parser.send(h11.Data(body))
        data += self._parser.send(h11.EndOfMessage())
        self._writer.write(data)


def _new_parser(role: type[h11.CLIENT] | type[h11.SERVER]) -> h11.Connection:
    return h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)


async def _next_event(reader: asyncio.StreamReader, parser: h11.Connection) -> h11.Event:
    """Read until h11 has an event. Raise `EOFError` if the peer leaves, and `HttpError` if it breaks HTTP."""
    peer_has_closed = False
    while True:
        try:
            event = parser.next_event()
        except h11.RemoteProtocolError as error:
            if peer_has_closed:
                raise EOFError from None
            raise _http_error(error) from None

        if isinstance(event, h11.ConnectionClosed):
            raise EOFError
        if isinstance(event, h11.Event):
            return event

        data = await reader.read(_READ_BYTES)
        peer_has_closed = not data
        parser.receive_data(data)


def _http_error(error: h11.RemoteProtocolError) -> HttpError:
    if error.error_status_hint == 431:
        return HttpError(431, _HEAD_TOO_LARGE)
    return HttpError(error.error_status_hint, f"Not valid HTTP/1.1: {error!s:.200}.")


def _decoded_headers(head: h11.Request | h11.Response) -> Headers:
    """Return the headers as text. h11 limits only a head that is incomplete, so the size is checked here."""
    fields = head.headers.raw_items()
    size = sum(len(name) + len(value) + len(": \r\n") for name, value in fields)
    if isinstance(head, h11.Request):
        size += len(head.target)
    if size > MAX_HEAD_BYTES:
        raise HttpError(431, _HEAD_TOO_LARGE)

    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in fields]


def _declared_bytes(message: HttpMessage) -> int:
    """Return the body's length as the headers give it, or 0 if they don't. h11 has checked its form."""
    if message.header("transfer-encoding"):
        return 0
    return int(message.header("content-length") or 0)


# Writing responses. These keep no state, so that a fault can stop anywhere, and so that one exchange can
# write to the event stream of another.


def encode_response(status: int, headers: Headers, body: bytes | None, *, last: bool = False) -> bytes:
    """Return a response's bytes. With `last`, it says that the connection will close.

    With no body, return only the head. The response then goes on with `encode_chunk`, up to `LAST_CHUNK`.
    """
    fields = _end_to_end(headers)
    if body is None:
        fields.append(("transfer-encoding", "chunked"))
    else:
        fields.append(("content-length", str(len(body))))
    if last:
        fields.append(("connection", "close"))

    head = f"HTTP/1.1 {status} {responses.get(status, '')}\r\n"
    head += "".join([f"{name}: {value}\r\n" for name, value in fields])
    return head.encode("latin-1") + b"\r\n" + (body or b"")


def encode_chunk(data: bytes) -> bytes:
    """Return one piece of a chunked body. An empty piece ends the body."""
    return b"%x\r\n%b\r\n" % (len(data), data)


def _end_to_end(headers: Headers) -> Headers:
    """Return the headers that a proxy passes on. The others describe only one connection."""
    return [(name, value) for name, value in headers if name not in _HOP_BY_HOP_HEADERS]
