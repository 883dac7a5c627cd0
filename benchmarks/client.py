"""A bare MCP client, cheap enough to load a server that shares its two cores."""

import asyncio
import itertools
import json
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from mcpyard.gateway.events import EventParser
from mcpyard.gateway.pool import Pool

OLD, NEW = "2025-11-25", "2026-07-28"


class Client:
    def __init__(self, url: str, revision: str = OLD) -> None:
        parts = urlsplit(url)
        self._path, self._revision, self._ids = parts.path, revision, itertools.count(1)
        self._pool = Pool(partial(asyncio.open_connection, parts.hostname, parts.port), parts.netloc)
        self._headers = {
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
        }

    async def __aenter__(self) -> "Client":
        if self._revision == OLD:
            hello = {
                "protocolVersion": OLD,
                "capabilities": {},
                "clientInfo": {"name": "bench", "version": "1"},
            }
            await self._post({"id": 0, "method": "initialize", "params": hello})
            await self._post({"method": "notifications/initialized"})
        self._headers["mcp-protocol-version"] = self._revision
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.close()

    async def call(self, tool: str, **arguments: Any) -> Any:
        """The tool's JSON text, parsed. Anything else raises."""
        params: dict[str, Any] = {"name": tool, "arguments": arguments}
        if self._revision == NEW:
            prefix = "io.modelcontextprotocol/"
            params["_meta"] = {f"{prefix}protocolVersion": NEW, f"{prefix}clientCapabilities": {}}
            self._headers |= {"mcp-method": "tools/call", "mcp-name": tool}
        answer = json.loads(
            await self._post({"id": next(self._ids), "method": "tools/call", "params": params})
        )
        if "result" not in answer or answer["result"].get("isError"):
            raise RuntimeError(f"{tool} failed: {answer}")
        return json.loads(answer["result"]["content"][0]["text"])

    async def _post(self, message: dict[str, Any]) -> bytes:
        sent = json.dumps({"jsonrpc": "2.0", **message}).encode()
        async with self._pool.request("POST", self._path, list(self._headers.items()), sent) as response:
            body = await response.body.read(2**26)
        if session := response.header("mcp-session-id"):
            self._headers["mcp-session-id"] = session
        if response.header("content-type").startswith("text/event-stream"):
            return [event.data for event in EventParser(2**26).feed(body) if event.data][-1]
        return body
