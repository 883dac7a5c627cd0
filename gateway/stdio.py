"""MCP's stdio transport in front of a route, so that the same rules and record apply."""

import asyncio
import base64
from collections.abc import AsyncIterator, Callable
from typing import Any

from pydantic_core import from_json, to_json

from mcpyard import jsonrpc
from mcpyard.gateway import wire
from mcpyard.gateway.events import EventParser
from mcpyard.gateway.faults import STDIO_HEADER
from mcpyard.gateway.pool import Pool
from mcpyard.gateway.route import IN_FLIGHT_SECONDS, Route


class StdioRelay:
    """Posts each line to the gateway, with the headers that its revision wants, and writes the answers."""

    def __init__(self, gateway: Pool, route: Route, write: Callable[[bytes], None]) -> None:
        self._gateway, self._route, self._write = gateway, route, write
        self._agreed: dict[str, str] = {}

    async def run(self, lines: AsyncIterator[bytes]) -> None:
        posts: set[asyncio.Task[None]] = set()
        try:
            async for line in lines:
                if line.strip():
                    posts.add(post := asyncio.create_task(self._post(line)))
                    post.add_done_callback(posts.discard)
                    # Piped lines keep their order, while a long call doesn't hold up the next line.
                    await asyncio.wait([post], timeout=0.25)
            if posts:
                await asyncio.wait(posts, timeout=IN_FLIGHT_SECONDS)
        finally:
            for post in posts:
                post.cancel()

    async def _post(self, line: bytes) -> None:
        message = _parsed(line)
        reader, writer = stream = await self._gateway.take()
        reusable, answered, trouble = False, False, "The answer was lost. The call may have run."
        try:
            writer.write(wire.encode_request("POST", self._route.path, self._headers(message), line))
            response = await wire.read_response(reader)
            if session := response.header("mcp-session-id"):
                self._agreed["mcp-session-id"] = session
            if response.header("content-type").startswith("text/event-stream"):
                parser = EventParser(2**28)
                async for piece in wire.stream_body(reader, response):
                    for event in parser.feed(piece):
                        answered |= self._answer(_parsed(event.data), message)
            else:
                answered = self._answer(_parsed(await wire.read_body(reader, response, 2**28)), message)
                trouble = f"The server answered HTTP {response.status}."
            reusable = response.keep_alive
        except wire.BROKEN:
            pass
        finally:
            self._gateway.give_back(stream, reusable=reusable)
        if not answered and "id" in message and "method" in message:
            self._answer({"jsonrpc": "2.0", **jsonrpc.error(-32603, trouble)}, message)

    def _headers(self, message: dict[str, Any]) -> wire.Headers:
        headers = {"host": "localhost", "content-type": "application/json", STDIO_HEADER: "1", **self._agreed}
        headers["accept"] = "application/json, text/event-stream"
        match message:
            case {
                "method": method,
                "params": {"_meta": {"io.modelcontextprotocol/protocolVersion": version}} as params,
            }:
                named = {"mcp-protocol-version": version, "mcp-method": method}
                named["mcp-name"] = params.get("name", params.get("uri"))
                headers |= {
                    name: _header_value(value) for name, value in named.items() if isinstance(value, str)
                }
        return list(headers.items())

    def _answer(self, answer: dict[str, Any], asked: dict[str, Any]) -> bool:
        """Write a message out, and say whether it was a response."""
        match answer:
            case {"result": {"protocolVersion": str(version)}}:
                self._agreed["mcp-protocol-version"] = _header_value(version)
            case {"error": _} if answer.get("id") is None:
                # Over HTTP the response says which request failed. Here only this does.
                answer["id"] = asked.get("id")
        if answer:
            self._write(to_json(answer) + b"\n")
        return "result" in answer or "error" in answer


def _parsed(data: bytes) -> dict[str, Any]:
    try:
        message = from_json(data)
    except ValueError:
        return {}
    return message if isinstance(message, dict) else {}


def _header_value(text: str) -> str:
    is_plain = (
        text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?")
    )
    return text if is_plain else f"=?base64?{base64.b64encode(text.encode()).decode()}?="
