"""An environment on AgentEnv's protocol as a backend: an MCP server, with a data plane for its state."""

import base64
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urljoin

import httpx2

from mcpyard import jsonrpc
from mcpyard.bridges.connection import connection_over
from mcpyard.bridges.launch import Launch
from mcpyard.bridges.mcp_backend import McpBackend, checked_tools
from mcpyard.bridges.tables import ForeignServerError, Tables, as_table, decode_json
from mcpyard.bridges.transports import http_client, over_http
from mcpyard.errors import Mistake, Mistakes


@asynccontextmanager
async def start_agentenv(launch: Launch) -> AsyncIterator[McpBackend]:
    """Start an environment, connect to the MCP endpoint on its card, and seed it."""
    server = launch.server
    process = await launch.spawn(env={"MCP_HOST": "127.0.0.1", "MCP_PORT": "{port}"})
    async with launch.listening(process), http_client(launch.dial) as http:
        agentenv = AgentEnvClient(http, launch.fill(server.url or "http://127.0.0.1:{port}"))
        transport = partial(over_http, launch.dial, await agentenv.mcp_url())

        async with connection_over(transport) as connection:
            tools = await checked_tools(server, connection)
            hidden = [name for name, tool in tools.items() if _is_hidden_by_default(tool)]
            await agentenv.seed(_seed_parts(launch))
            yield await McpBackend.seed(
                launch, process, connection, tools, state_api=agentenv.read_state, also_hidden=hidden
            )


class AgentEnvClient:
    """A client for an environment's card and data plane. The agent has no way to either."""

    def __init__(self, http: httpx2.AsyncClient, base_url: str) -> None:
        self._http = http
        self._base_url = base_url

    async def mcp_url(self) -> str:
        """Return the URL of the MCP endpoint, as the environment's card gives it."""
        card = await self._fetch("GET", "/.well-known/agent-env.json")
        for interface in card.get("additionalInterfaces") or ():
            match interface:
                case {"transport": "mcp", "url": str(path)}:
                    return urljoin(self._base_url, path)
        return urljoin(self._base_url, "/mcp")

    async def seed(self, parts: list[dict[str, Any]]) -> None:
        """Reset the state and add the parts. Raise `Mistakes` if the environment refuses them."""
        await self._call("data/reset", {})
        if not parts:
            return
        try:
            await self._call("data/add", {"parts": parts})
        except ForeignServerError as error:
            raise Mistakes([Mistake(("seed",), f"{error}.", "Correct it.")]) from None

    async def read_state(self) -> list[Tables]:
        """Return the tables in each part of `data/get`."""
        match await self._call("data/get", {}):
            case {"parts": list(parts)}:
                return [_tables_in(part) for part in parts]
        raise ForeignServerError("data/get returned no parts")

    async def _call(self, method: str, params: dict[str, Any]) -> Any:
        match await self._fetch("POST", "/agentenv", jsonrpc.request(1, method, params)):
            case {"result": result}:
                return result
            case {"error": {"message": message}}:
                raise ForeignServerError(f"{method} failed: {message}")
        raise ForeignServerError(f"the answer to {method} was not JSON-RPC")

    async def _fetch(self, method: str, path: str, body: Any = None) -> dict[str, Any]:
        try:
            response = await self._http.request(method, urljoin(self._base_url, path), json=body)
            if not response.is_success:
                raise ForeignServerError(f"{path} failed: HTTP {response.status_code}")
            return dict(decode_json(response.content))
        except (httpx2.HTTPError, ValueError, TypeError) as error:
            raise ForeignServerError(f"{path} failed: {error}") from error


def _is_hidden_by_default(tool: dict[str, Any]) -> bool:
    return bool(tool.get("_meta", {}).get("agentenv.io/hiddenByDefault"))


def _seed_parts(launch: Launch) -> list[dict[str, Any]]:
    """Return a file part for each seed file, and a data part for `seed.data`."""
    parts: list[dict[str, Any]] = []
    for name in launch.seed_files:
        uri = PurePosixPath(launch.state_folder, name).as_uri()
        mime_type, _ = mimetypes.guess_type(name)
        parts.append({"kind": "file", "file": {"uri": uri, "name": name, "mimeType": mime_type}})
    if launch.server.seed.data is not None:
        parts.append({"kind": "data", "data": launch.server.seed.data})
    return parts


def _tables_in(part: Any) -> Tables:
    return {name: as_table(value) for name, value in _object_in(part).items()}


def _object_in(part: Any) -> dict[str, Any]:
    """Return the JSON object that a data, text or file part holds."""
    with suppress(ValueError, TypeError):
        match part:
            case {"data": dict(data)}:
                return data
            case {"text": str(text)}:
                return dict(decode_json(text))
            case {"file": {"bytes": str(encoded)}}:
                return dict(decode_json(base64.b64decode(encoded)))
    raise ForeignServerError("data/get returned a part that is not a JSON object, inline")
