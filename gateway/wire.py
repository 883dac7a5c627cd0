"""HTTP/1.1 on a pair of streams, for both sides of the proxy.

A general client costs more CPU than the tool call that it carries, and a general server can neither sit
on a sandbox's tunnel nor cut a connection on purpose. Messages are always framed anew on the way out.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from http.client import responses

from mcpyard.gateway.wire_parser import MAX_HEAD_BYTES as MAX_HEAD_BYTES
from mcpyard.gateway.wire_parser import Headers as Headers
from mcpyard.gateway.wire_parser import HttpError as HttpError
from mcpyard.gateway.wire_parser import MessageParser, encode_head
from mcpyard.streams import Writer

ARRIVAL_SECONDS = 10.0
"""A request must be whole this long after its first byte."""

LAST_CHUNK = b"0\r\n\r\n"
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"

_HOP_BY_HOP_HEADERS = frozenset(
    {"connection", "content-length", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
)

BROKEN = (OSError, EOFError, HttpError)
"""What reading from a peer can raise."""


@dataclass(eq=False, slots=True)
class HttpMessage:
    """What requests and responses have in common."""

    headers: Headers
    """In order, with repeats, and with names in lower case."""
    _values: dict[str, str] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._values = dict(self.headers)
        has_repeats = len(self._values) < len(self.headers)
        if has_repeats:
            self._values = _joined(self.headers)

    def header(self, name: str) -> str:
        """Return a header's values, joined by commas. A header that is absent gives an empty string."""
        return self._values.get(name, "")


def _joined(headers: Headers) -> dict[str, str]:
    """Return each header's values, joined by commas."""
    values = defaultdict(list)
    for name, value in headers:
        values[name].append(value)
    return {name: ", ".join(repeats) for name, repeats in values.items()}


@dataclass(eq=False, slots=True)
class HttpRequest(HttpMessage):
    """A request from a client. Its body is empty until `RequestReader.read_body` has read it."""

    method: str
    path: str
    query: str = ""
    body: bytes = b""
    keep_alive: bool = True


@dataclass(eq=False, slots=True)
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

    def __init__(self, parser: MessageParser, declared_bytes: int, *, ends_at_eof: bool = False) -> None:
        self._parser = parser
        self._declared_bytes = declared_bytes
        self._ends_at_eof = ends_at_eof
        self.around_each_read: Callable[[], AbstractContextManager[None]] = nullcontext
        """Lets the connection's owner see a failed read, whoever reads the body."""

    async def stream(self) -> AsyncIterator[bytes]:
        """Yield the body's bytes as they arrive. Trailers are dropped."""
        while piece := await self._next_piece():
            yield piece

    async def read(self, limit: int) -> bytes:
        """Return the whole body, or raise `HttpError` as soon as it is known to be over the limit."""
        if self._declared_bytes > limit:
            raise _too_large(limit)

        body = bytearray()
        while piece := await self._next_piece():
            body += piece
            if len(body) > limit:
                raise _too_large(limit)
        return bytes(body)

    async def _next_piece(self) -> bytes:
        with self.around_each_read():
            try:
                return await self._parser.next_piece()
            except EOFError:
                if self._ends_at_eof:
                    return b""
                raise


class RequestReader:
    """Reads the requests that arrive on one connection: for each, `read_head` and then `read_body`."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._parser = MessageParser(reader, reads_requests=True)

    async def wait_for_request(self) -> bool:
        """Wait for the first bytes of the next request. Return False if the client has closed instead."""
        try:
            while self._parser.is_idle:
                await self._parser.receive()
        except EOFError:
            return False
        return True

    @property
    def has_whole_request(self) -> bool:
        """Whether the next request can be read without waiting."""
        return self._parser.has_whole_message

    async def read_head(self) -> HttpRequest:
        """Return the next request without its body, so that the caller can choose the body's limit."""
        head = await self._parser.next_head()
        is_http_1 = head.version in ("1.0", "1.1")
        if not (is_http_1 and head.method.isalpha() and head.target.startswith("/")):
            raise HttpError(400, "Not an HTTP/1.1 request.")

        path, _, query = head.target.partition("?")
        keep_alive = head.version == "1.1" and head.keep_alive
        request = HttpRequest(head.headers, head.method, path, query, keep_alive=keep_alive)
        _check_transfer_encoding(request)
        return request

    async def read_body(self, head: HttpRequest, limit: int) -> HttpRequest:
        """Fill in the body of the request that `read_head` gave, and return that request."""
        head.body = await BodyReader(self._parser, _declared_bytes(head)).read(limit)
        return head


class ClientConnection:
    """Our connection to a server. It carries one request at a time."""

    def __init__(self, reader: asyncio.StreamReader, writer: Writer) -> None:
        self._reader = reader
        self._writer = writer
        self._parser = MessageParser(reader, reads_requests=False)
        self._is_kept_alive = False

    @property
    def is_reusable(self) -> bool:
        """Whether the last response was read to its end, and the server has kept the connection open."""
        is_idle = self._is_kept_alive and self._parser.is_idle
        return is_idle and not self._reader.at_eof() and not self._writer.is_closing()

    async def request(self, method: str, target: str, headers: Headers, body: bytes) -> HttpResponse:
        """Send a request, and return the response as soon as its head has come."""
        self._is_kept_alive = False
        self._writer.write(_encode_request(method, target, headers, body))

        head = await self._parser.next_head()
        while head.status < 200:  # An interim response, such as 100 Continue.
            await BodyReader(self._parser, 0).read(limit=0)
            head = await self._parser.next_head()

        message = HttpMessage(head.headers)
        _check_transfer_encoding(message)
        self._is_kept_alive = head.keep_alive
        has_no_body = head.status in (204, 304)
        declared_bytes = 0 if has_no_body else _declared_bytes(message)
        is_framed = message.header("content-length") or message.header("transfer-encoding")
        body_reader = BodyReader(self._parser, declared_bytes, ends_at_eof=not is_framed)
        return HttpResponse(head.headers, head.status, body_reader)

    def close(self) -> None:
        self._writer.close()


def _encode_request(method: str, target: str, headers: Headers, body: bytes) -> bytes:
    fields = [*_end_to_end(headers), ("content-length", str(len(body)))]
    head = encode_head(f"{method} {target} HTTP/1.1", fields)
    line_count = len(fields) + 2
    if head.count(b"\r") != line_count or head.count(b"\n") != line_count:
        raise HttpError(400, "A header holds a line break.")
    return head + body


def _check_transfer_encoding(message: HttpMessage) -> None:
    if message.header("transfer-encoding").lower() not in ("", "chunked"):
        raise HttpError(501, "The only transfer encoding is chunked.")


def _declared_bytes(message: HttpMessage) -> int:
    """Return the body's length as the headers give it, or 0 if they don't. The parser has checked it."""
    return int(message.header("content-length").lstrip("0") or 0)  # `int` refuses thousands of digits.


def _too_large(limit: int) -> HttpError:
    return HttpError(413, f"The body is larger than {limit} bytes.")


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

    return encode_head(f"HTTP/1.1 {status} {responses.get(status, '')}", fields) + (body or b"")


def encode_chunk(data: bytes) -> bytes:
    """Return one piece of a chunked body. An empty piece ends the body."""
    return b"%x\r\n%b\r\n" % (len(data), data)


def _end_to_end(headers: Headers) -> Headers:
    """Return the headers that a proxy passes on. The others describe only one connection."""
    return [(name, value) for name, value in headers if name not in _HOP_BY_HOP_HEADERS]
