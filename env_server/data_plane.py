"""AgentEnv's environment card and data plane, for an environment that runs by itself."""

import base64
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import uvicorn
from mcp.server import Server
from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from mcpyard import jsonrpc
from mcpyard.access import Access, address
from mcpyard.documents import MAX_BYTES, Document
from mcpyard.env_server.environment import Environment
from mcpyard.env_server.mcp_server import McpEndpoint, only_hosts
from mcpyard.env_server.seeding import compact_state, compile_seed
from mcpyard.env_server.state import State
from mcpyard.errors import McpyardError

Dispatch = Callable[[dict[str, Any]], dict[str, Any]]
"""From a JSON-RPC request to the `result` or `error` half of its response."""

OPERATIONS = ["data/reset", "data/add", "data/get"]


def card(name: str) -> dict[str, Any]:
    return {
        "name": name,
        "protocolVersion": "1.0",
        "url": "/agentenv",
        "preferredTransport": "JSONRPC",
        "additionalInterfaces": [{"url": "/mcp", "transport": "mcp"}],
        "capabilities": {"operations": OPERATIONS},
    }


def serve_with_plane(server: Server[Any], dispatch: Dispatch) -> None:
    """Serve MCP, the card and a data plane on one port, where AgentEnv's variables say."""
    host, port, names = address("MCP", 18765)
    name = os.environ.get("ENVIRONMENT_NAME") or server.name
    access = Access.listening_on(host, os.environ, [name, *names])
    endpoint = McpEndpoint(server, only_hosts(*access.hosts or (), name, *names))

    async def show_card(_: Request) -> Response:
        return JSONResponse(card(name))

    async def data(request: Request) -> Response:
        return Response(json.dumps(_answer(await request.body(), dispatch)), media_type="application/json")

    routes = [
        Route("/mcp", endpoint),
        Route("/.well-known/agent-env.json", show_card),
        Route("/agentenv", data, methods=["POST"]),
    ]
    app = RequestBodyLimitMiddleware(
        Starlette(routes=routes, lifespan=lambda _: endpoint.running()), MAX_BYTES
    )
    access.warn_if_open(host)
    uvicorn.run(
        access.guarding(app), host=host, port=port, ws="none", access_log=False, timeout_graceful_shutdown=1
    )


def _answer(body: bytes, dispatch: Dispatch) -> dict[str, Any]:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        return {"jsonrpc": "2.0", "id": None, **jsonrpc.error(-32700, "Parse error")}
    if not isinstance(request, dict) or not isinstance(request.get("method"), str):
        return {"jsonrpc": "2.0", "id": None, **jsonrpc.error(-32600, "Invalid request")}
    return {"jsonrpc": "2.0", "id": request.get("id"), **dispatch(request)}


class DataPlane:
    """One shared episode, which starts empty. Seed files are read from `folder` alone."""

    def __init__(self, environment: Environment, folder: Path) -> None:
        self._environment = environment
        self._folder = folder.resolve()
        self.episode = State(environment, compile_seed(environment.schema, {}))

    def dispatch(self, request: dict[str, Any]) -> dict[str, Any]:
        match request:
            case {"method": "data/reset"}:
                self._replace({})
                return {"result": {}}
            case {"method": "data/get"}:
                state = compact_state(self._environment.schema, self.episode.state())
                return {"result": {"parts": [{"kind": "data", "data": state}]}}
            case {"method": "data/add", "params": {"parts": [_, *_] as parts}}:
                try:
                    self._add(parts)
                except (McpyardError, ValueError, RecursionError) as error:
                    return jsonrpc.error(-32000, str(error), data={"code": "add_failed"})
                return {"result": {}}
            case {"method": "data/add"}:
                return jsonrpc.error(-32602, "`parts` must be a list with at least one part")
        return jsonrpc.error(-32601, "Method not found")

    def _add(self, parts: list[Any]) -> None:
        tables: dict[str, list[Any]] = dict(self.episode.state())
        for seed in map(self._read, parts):
            if not isinstance(seed, dict) or not all(isinstance(rows, list) for rows in seed.values()):
                raise ValueError("a part must map each table to a list of rows")
            for name, rows in seed.items():
                tables.setdefault(name, []).extend(rows)
        self._replace(tables)

    def _read(self, part: Any) -> Any:
        match part:
            case {"kind": "data", "data": data}:
                return data
            case {"kind": "text", "text": str(text)}:
                return json.loads(text)
            case {"kind": "file", "file": {"bytes": str(encoded)}}:
                return json.loads(base64.b64decode(encoded))
            case {"kind": "file", "file": {"uri": str(uri)}}:
                path = Path(url2pathname(urlsplit(uri).path)).resolve()
                if urlsplit(uri).scheme != "file" or not path.is_relative_to(self._folder):
                    raise ValueError(f"only file: URIs inside {self._folder} are read")
                return Document.read(path).data
        raise ValueError("a part must be data, text or a file")

    def _replace(self, tables: dict[str, Any]) -> None:
        self.episode = State(self._environment, compile_seed(self._environment.schema, tables))
