"""HTTP/1.1 on a pair of streams, for both sides of the proxy.

A general client costs more CPU than the tool call that it carries, and a general server can neither sit
on a sandbox's tunnel nor cut a connection on purpose. Messages are always framed anew on the way out.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from http.client import responses

ARRIVAL_SECONDS = 10.0
"""A request must be whole this long after its first byte."""

_CHUNK = 2**16
_REQUEST_LINE = re.compile(r"([A-Z]+) (/[!-~]*) HTTP/1\.([01])")
_STATUS_LINE = re.compile(r"HTTP/1\.([01]) ([0-9]{3})(?: .*)?")
_HEADERS = re.compile(r"(?:[!#-'*+.0-9A-Z^-z|~-]+:[^\r\n\0]*\r\n)*")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,12})[ \t]*(?:;.*)?\r\n")
_PER_CONNECTION = frozenset(
    {"connection", "content-length", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
)

Headers = list[tuple[str, str]]


class HttpError(Exception):
    """A message that breaks HTTP or a limit, with the status that says so."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


BROKEN = (OSError, EOFError, asyncio.LimitOverrunError, HttpError)
"""What reading from a peer can raise."""


@dataclass(slots=True)
class Message:
    headers: Headers
    """In order, with repeats, names in lower case."""
    keep_alive: bool
    _by_name: dict[str, str] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._by_name = dict(self.headers)
        if len(self._by_name) < len(self.headers):
            repeats = defaultdict(list)
            for name, value in self.headers:
                repeats[name].append(value)
            self._by_name = {name: ", ".join(values) for name, values in repeats.items()}

    def header(self, name: str) -> str:
        return self._by_name.get(name, "")


@dataclass(slots=True)
class Request(Message):
    method: str
    path: str
    query: str = ""
    body: bytes = b""


@dataclass(slots=True)
class Response(Message):
    status: int


async def read_request(reader: asyncio.StreamReader, first_byte: bytes) -> Request:
    line, headers = await _read_head(reader, first_byte)
    if not (match := _REQUEST_LINE.fullmatch(line)):
        raise HttpError(400, "Not an HTTP/1.1 request.")
    path, _, query = match[2].partition("?")
    request = Request(headers, match[3] == "1", match[1], path, query)
    request.keep_alive &= "close" not in request.header("connection").lower()
    return request


async def read_response(reader: asyncio.StreamReader) -> Response:
    while True:
        line, headers = await _read_head(reader)
        if not (match := _STATUS_LINE.fullmatch(line)):
            raise HttpError(502, "Not an HTTP/1.1 response.")
        response = Response(headers, match[1] == "1", int(match[2]))
        response.keep_alive &= "close" not in response.header("connection").lower()
        if response.status >= 200:
            return response


async def _read_head(reader: asyncio.StreamReader, start: bytes = b"") -> tuple[str, Headers]:
    try:
        head = start + await reader.readuntil(b"\r\n\r\n")
    except asyncio.LimitOverrunError:
        raise HttpError(431, "The headers are larger than 64 KiB.") from None
    line, _, rest = head[:-2].decode("latin-1").partition("\r\n")
    if not _HEADERS.fullmatch(rest):
        raise HttpError(400, "A header is malformed.")
    fields = [each.partition(":") for each in rest.split("\r\n")[:-1]]
    return line, [(name.lower(), value.strip(" \t")) for name, _, value in fields]


def declared_length(message: Message) -> int | None:
    """The body's size, or None if it comes in chunks or runs until the connection closes."""
    if isinstance(message, Response) and message.status in (204, 304):
        return 0
    if coding := message.header("transfer-encoding"):
        if coding.lower() != "chunked":
            raise HttpError(501, "The only transfer encoding is chunked.")
        return None
    if not (length := message.header("content-length")):
        return 0 if isinstance(message, Request) else None
    if not (length.isascii() and length.isdigit() and len(length) < 16):
        raise HttpError(400, "Content-Length is malformed.")
    return int(length)


async def read_body(reader: asyncio.StreamReader, message: Message, limit: int) -> bytes:
    length, body = declared_length(message), bytearray()
    if length is None:
        async for piece in stream_body(reader, message):
            body += piece
            if len(body) > limit:
                break
    if (length or len(body)) > limit:
        raise HttpError(413, f"The body is larger than {limit} bytes.")
    return bytes(body) if length is None else await reader.readexactly(length)


async def stream_body(reader: asyncio.StreamReader, message: Message) -> AsyncIterator[bytes]:
    """The body's bytes as they arrive."""
    if (length := declared_length(message)) is not None:
        async for piece in _pieces(reader, length):
            yield piece
    elif message.header("transfer-encoding"):
        while size := _chunk_size(await reader.readuntil(b"\r\n")):
            async for piece in _pieces(reader, size):
                yield piece
            if await reader.readexactly(2) != b"\r\n":
                raise HttpError(400, "A chunk is longer than it says.")
        while await reader.readuntil(b"\r\n") != b"\r\n":
            pass  # Trailers are dropped.
    else:
        message.keep_alive = False
        while piece := await reader.read(_CHUNK):
            yield piece


async def _pieces(reader: asyncio.StreamReader, size: int) -> AsyncIterator[bytes]:
    while size:
        if not (piece := await reader.read(min(size, _CHUNK))):
            raise EOFError
        size -= len(piece)
        yield piece


def _chunk_size(line: bytes) -> int:
    if not (match := _CHUNK_SIZE.fullmatch(line)):
        raise HttpError(400, "A chunk's size is malformed.")
    return int(match[1], 16)


def encode_request(method: str, target: str, headers: Headers, body: bytes) -> bytes:
    return _encode(f"{method} {target} HTTP/1.1", headers, f"content-length: {len(body)}", body)


def encode_response(status: int, headers: Headers, body: bytes | None, *, last: bool = False) -> bytes:
    """With no body, this is the head of a response that goes on through `encode_chunk`."""
    framing = "transfer-encoding: chunked" if body is None else f"content-length: {len(body)}"
    framing += "\r\nconnection: close" * last
    return _encode(f"HTTP/1.1 {status} {responses.get(status, '')}", headers, framing, body or b"")


def encode_chunk(data: bytes) -> bytes:
    """An empty chunk ends the response."""
    return b"%x\r\n%b\r\n" % (len(data), data)


def _encode(line: str, headers: Headers, framing: str, body: bytes) -> bytes:
    fields = "".join([f"{name}: {value}\r\n" for name, value in headers if name not in _PER_CONNECTION])
    return f"{line}\r\n{fields}{framing}\r\n\r\n".encode("latin-1") + body
