"""A bare MCP client, cheap enough to load a server that shares its two cores."""

import asyncio
import itertools
import json
from typing import Any, Self
from urllib.parse import urlsplit

import httptools

from mcpyard import jsonrpc

OLD = "2025-11-25"
NEW = "2026-07-28"


class ParsedResponse:
    """Collects what httptools parses of one response."""

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}
        self.body = b""
        self.is_complete = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode().lower()] = value.decode()

    def on_body(self, data: bytes) -> None:
        self.body += data

    def on_message_complete(self) -> None:
        self.is_complete = True

    def json(self) -> Any:
        """Return the body's JSON or, of an event stream, that of the last event."""
        if not self.headers["content-type"].startswith("text/event-stream"):
            return json.loads(self.body)
        data_lines = [line for line in self.body.splitlines() if line.startswith(b"data:")]
        return json.loads(data_lines[-1].removeprefix(b"data:"))


class BenchmarkClient:
    """One session on one keep-alive connection. Use it with `async with`."""

    def __init__(self, url: str, revision: str = OLD) -> None:
        self._url = urlsplit(url)
        self._revision = revision
        self._ids = itertools.count(1)
        self._headers = {
            "host": self._url.netloc,
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
        }

    async def __aenter__(self) -> Self:
        await self._connect()
        if self._revision == OLD:
            client_info = {"name": "bench", "version": "1"}
            params = {"protocolVersion": OLD, "capabilities": {}, "clientInfo": client_info}
            await self._post(jsonrpc.request(0, "initialize", params))
            await self._post(jsonrpc.notification("notifications/initialized"))
        self._headers["mcp-protocol-version"] = self._revision
        return self

    async def __aexit__(self, *_: object) -> None:
        self._writer.close()

    async def call(self, tool: str, **arguments: Any) -> Any:
        """Return the tool's JSON text, parsed. Any other answer raises."""
        params: dict[str, Any] = {"name": tool, "arguments": arguments}
        if self._revision == NEW:
            prefix = "io.modelcontextprotocol/"
            params["_meta"] = {f"{prefix}protocolVersion": NEW, f"{prefix}clientCapabilities": {}}
            self._headers |= {"mcp-method": "tools/call", "mcp-name": tool}

        response = await self._post(jsonrpc.request(next(self._ids), "tools/call", params))
        answer = response.json()
        if "result" not in answer or answer["result"].get("isError"):
            raise RuntimeError(f"{tool} failed: {answer}")
        return json.loads(answer["result"]["content"][0]["text"])

    async def _connect(self) -> None:
        self._reader, self._writer = await asyncio.open_connection(self._url.hostname, self._url.port)

    async def _post(self, message: jsonrpc.Json) -> ParsedResponse:
        if self._reader.at_eof():  # The server has closed an idle connection.
            self._writer.close()
            await self._connect()

        body = json.dumps(message)
        lines = [f"POST {self._url.path} HTTP/1.1", f"content-length: {len(body)}"]
        lines += [f"{name}: {value}" for name, value in self._headers.items()]
        self._writer.write("\r\n".join([*lines, "", body]).encode())

        response = ParsedResponse()
        parser = httptools.HttpResponseParser(response)
        while not response.is_complete:
            data = await self._reader.read(2**16)
            if not data:
                raise ConnectionError("The server closed the connection before it had answered.")
            parser.feed_data(data)

        if "mcp-session-id" in response.headers:
            self._headers["mcp-session-id"] = response.headers["mcp-session-id"]
        return response
