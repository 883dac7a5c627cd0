"""MCP's stdio transport in front of a route, so that the same rules and record apply."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from mcpyard import jsonrpc
from mcpyard.gateway import wire
from mcpyard.gateway.events import EventParser
from mcpyard.gateway.faults import STDIO_HEADER
from mcpyard.gateway.messages import parse_message
from mcpyard.gateway.mirrored_headers import VERSION_HEADER, header_value, is_modern, mirrored_headers
from mcpyard.gateway.pool import Pool
from mcpyard.gateway.route import SESSION_HEADER
from mcpyard.jsonrpc import Json
from mcpyard.script import MAX_PAGES

LAST_ANSWER_SECONDS = 6.0
"""How long answers are still passed on after the input has ended. Calls run to their end either way."""
ORDER_SECONDS = 0.25
"""How long a line waits for the one before. Piped lines keep their order, and a long call holds up none."""
MAX_MESSAGE_BYTES = 2**28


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
        self._input_schemas: dict[str, Any] = {}
        self._modern_posts: dict[str, asyncio.Task[Any]] = {}
        """The open requests of 2026-07-28, by their id as text."""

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
        if self._cancel_modern_request(sent):
            return
        if not is_modern(sent):
            await self._post(line, sent)
            return

        task = asyncio.current_task()
        assert task is not None
        request_id = repr(sent.get("id"))
        self._modern_posts[request_id] = task
        try:
            await self._post(line, sent)
        finally:
            self._modern_posts.pop(request_id, None)

    def _cancel_modern_request(self, sent: Json) -> bool:
        """If a message cancels a request of 2026-07-28, close its POST, which is how HTTP cancels it."""
        match sent:
            case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                post = self._modern_posts.get(repr(request_id))
                return post is not None and post.cancel()
        return False

    async def _post(self, line: bytes, sent: Json) -> None:
        is_answered = False
        trouble = "The answer was lost. The call may have run."
        try:
            headers = self._headers(sent, await self._input_schema_for(sent))
            async with self._gateway.request("POST", self._path, headers, line) as response:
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

    async def _input_schema_for(self, sent: Json) -> Any:
        """Return the schema of the tool that a modern request calls. It says which arguments are headers too.

        A stdio client need not list the tools before it calls one, so the relay may have to.
        """
        if not is_modern(sent) or sent["method"] != "tools/call":
            return None
        tool = str(sent["params"].get("name"))
        if tool not in self._input_schemas:
            await self._list_tools(sent["params"]["_meta"])
        return self._input_schemas.get(tool)

    async def _list_tools(self, meta: Json) -> None:
        """Note the schemas on every page of tools."""
        params: Json = {"_meta": meta}
        for _ in range(MAX_PAGES):
            request = jsonrpc.request("mcpyard-tools", "tools/list", params)
            cursor = None
            async with self._gateway.request(
                "POST", self._path, self._headers(request), to_json(request)
            ) as response:
                async for message in _messages(response):
                    self._note_schemas(message)
                    match message:
                        case {"result": {"nextCursor": str(next_cursor)}}:
                            cursor = next_cursor
            if cursor is None:
                return
            params["cursor"] = cursor

    def _note_schemas(self, message: Json) -> None:
        match message:
            case {"result": {"tools": list(tools)}}:
                for tool in tools:
                    self._input_schemas[tool["name"]] = tool.get("inputSchema")

    def _headers(self, message: Json, input_schema: Any = None) -> wire.Headers:
        headers = {
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            STDIO_HEADER: "1",
            **self._session_headers,
            **mirrored_headers(message, input_schema),
        }
        return list(headers.items())

    def _pass_on(self, message: Json, sent: Json) -> None:
        """Write a server's message to the client, and note the revision that a handshake agrees on."""
        if sent.get("method") == "tools/list":
            self._note_schemas(message)
        match message:
            case {"result": {"protocolVersion": str(version)}}:
                self._session_headers[VERSION_HEADER] = header_value(version)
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
