"""MCP's stdio transport in front of a route, so that the same rules and record apply."""

import asyncio
import base64
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

from pydantic_core import to_json

from mcpyard import jsonrpc
from mcpyard.gateway import wire
from mcpyard.gateway.events import EventParser
from mcpyard.gateway.faults import STDIO_HEADER
from mcpyard.gateway.messages import parse_message
from mcpyard.gateway.pool import Pool
from mcpyard.gateway.route import SESSION_HEADER
from mcpyard.jsonrpc import Json

LAST_ANSWER_SECONDS = 6.0
"""How long answers are still passed on after the input has ended. Calls run to their end either way."""
ORDER_SECONDS = 0.25
"""How long a line waits for the one before. Piped lines keep their order, and a long call holds up none."""
MAX_MESSAGE_BYTES = 2**28

_VERSION_HEADER = "mcp-protocol-version"


async def relay_stdio(url: str, lines: AsyncIterator[bytes], write: Callable[[bytes], None]) -> None:
    """Post a stdio client's lines to an episode's URL, and write each answer as a line, until they end."""
    parts = urlsplit(url)
    with closing(Pool(partial(asyncio.open_connection, parts.hostname, parts.port))) as pool:
        await _StdioRelay(pool, parts.path, write).run(lines)


class _StdioRelay:
    """Posts each line to the gateway, with the headers that its revision wants, and writes the answers."""

    def __init__(self, gateway: Pool, path: str, write: Callable[[bytes], None]) -> None:
        self._gateway = gateway
        self._path = path
        self._write = write
        self._session_headers: dict[str, str] = {}

    async def run(self, lines: AsyncIterator[bytes]) -> None:
        """Post the lines, and then wait for the calls in flight."""
        posts: set[asyncio.Task[None]] = set()
        try:
            async for line in lines:
                if not line.strip():
                    continue
                post = asyncio.create_task(self._relay(line))
                posts.add(post)
                post.add_done_callback(posts.discard)
                await asyncio.wait([post], timeout=ORDER_SECONDS)

            if posts:
                await asyncio.wait(posts, timeout=LAST_ANSWER_SECONDS)
        finally:
            for post in posts:
                post.cancel()

    async def _relay(self, line: bytes) -> None:
        """Post one line and write what comes back. A request that gets no response gets an error."""
        sent = parse_message(line)
        is_answered = False
        trouble = "The answer was lost. The call may have run."
        try:
            async with self._gateway.request("POST", self._path, self._headers(sent), line) as response:
                if session := response.header(SESSION_HEADER):
                    self._session_headers[SESSION_HEADER] = session
                async for message in _messages(response):
                    self._pass_on(message, sent)
                    if "result" in message or "error" in message:
                        is_answered = True
            if not response.is_event_stream:
                trouble = f"The server answered HTTP {response.status}."
        except wire.BROKEN:
            pass

        is_request = "id" in sent and "method" in sent
        if is_request and not is_answered:
            self._pass_on(jsonrpc.response(sent["id"], jsonrpc.error(jsonrpc.INTERNAL_ERROR, trouble)), sent)

    def _headers(self, message: Json) -> wire.Headers:
        headers = {
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            STDIO_HEADER: "1",
            **self._session_headers,
            **_mirrored_headers(message),
        }
        return list(headers.items())

    def _pass_on(self, message: Json, sent: Json) -> None:
        """Write a server's message to the client, and note the revision that a handshake agrees on."""
        match message:
            case {"result": {"protocolVersion": str(version)}}:
                self._session_headers[_VERSION_HEADER] = _header_value(version)
            case {"error": _} if message.get("id") is None:
                # Over HTTP the response says which request failed. Over stdio only the id does.
                message["id"] = sent.get("id")
        if message:
            self._write(to_json(message) + b"\n")


async def _messages(response: wire.HttpResponse) -> AsyncIterator[Json]:
    """Yield the message in a response's body, or the one in each of its events."""
    if not response.is_event_stream:
        yield parse_message(await response.body.read(MAX_MESSAGE_BYTES))
        return

    parser = EventParser(MAX_MESSAGE_BYTES)
    async for piece in response.body.stream():
        for event in parser.feed(piece):
            yield parse_message(event.data)


def _mirrored_headers(message: Json) -> dict[str, str]:
    """Return the headers that repeat parts of a request, as 2026-07-28 wants. Older requests need none."""
    match message:
        case {
            "method": method,
            "params": {"_meta": {"io.modelcontextprotocol/protocolVersion": version}} as params,
        }:
            name = params.get("name", params.get("uri"))
            values = {_VERSION_HEADER: version, "mcp-method": method, "mcp-name": name}
            return {key: _header_value(value) for key, value in values.items() if isinstance(value, str)}
    return {}


def _header_value(text: str) -> str:
    """Return the text itself if a header can hold it, and otherwise MCP's base64 form of it."""
    is_safe = text.isascii() and text.isprintable() and text == text.strip()
    if is_safe and not text.startswith("=?base64?"):
        return text
    encoded = base64.b64encode(text.encode()).decode()
    return f"=?base64?{encoded}?="
