"""AgentEnv's environment card and data plane, for an environment that runs by itself."""

import base64
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mcp.server import Server
from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from mcpyard import jsonrpc
from mcpyard.access import Access, address
from mcpyard.asgi_server import listen, serve_forever
from mcpyard.documents import MAX_BYTES, Document
from mcpyard.env_server.environment import Environment
from mcpyard.env_server.mcp_server import McpEndpoint
from mcpyard.env_server.seeding import compact_state, compile_seed
from mcpyard.env_server.state import State
from mcpyard.errors import McpyardError

Dispatch = Callable[[dict[str, Any]], dict[str, Any]]
"""Turns a JSON-RPC request into its answer, which is `jsonrpc.result(...)` or `jsonrpc.error(...)`."""

OPERATIONS = ["data/reset", "data/add", "data/get"]
OPERATION_FAILED = -32000
_DEFAULT_PORT = 18765


def card(name: str) -> dict[str, Any]:
    """Return the card that tells AgentEnv where the data plane and MCP are."""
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
    host, port, allowed_hosts = address("MCP", _DEFAULT_PORT)
    name = os.environ.get("ENVIRONMENT_NAME") or server.name
    access = Access.for_standalone(host, os.environ, [name, *allowed_hosts])
    endpoint = McpEndpoint(server)

    async def show_card(request: Request) -> Response:
        return JSONResponse(card(name))

    async def serve_data(request: Request) -> Response:
        response = _respond(await request.body(), dispatch)
        # `JSONResponse` can't encode a lone surrogate, which an error may quote from the request.
        return Response(json.dumps(response), media_type="application/json")

    routes = [
        Route("/mcp", endpoint),
        Route("/.well-known/agent-env.json", show_card),
        Route("/agentenv", serve_data, methods=["POST"]),
    ]
    app = Starlette(routes=routes, lifespan=lambda _: endpoint.running())
    listener = listen(host, port)
    serve_forever(access.guarding(RequestBodyLimitMiddleware(app, MAX_BYTES)), listener)


def _respond(body: bytes, dispatch: Dispatch) -> dict[str, Any]:
    """Return the JSON-RPC response to a request's body."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        return jsonrpc.response(None, jsonrpc.error(jsonrpc.PARSE_ERROR, "Parse error"))
    if not isinstance(request, dict) or not isinstance(request.get("method"), str):
        return jsonrpc.response(None, jsonrpc.error(jsonrpc.INVALID_REQUEST, "Invalid request"))
    return jsonrpc.response(request.get("id"), dispatch(request))


class DataPlane:
    """One shared state, which starts empty. Seed files are read from `folder` alone."""

    def __init__(self, environment: Environment, folder: Path) -> None:
        self._environment = environment
        self._folder = folder.resolve()
        self.state = self._seeded({})

    def dispatch(self, request: dict[str, Any]) -> dict[str, Any]:
        """Carry out one of the `OPERATIONS`, and return the answer."""
        match request:
            case {"method": "data/reset"}:
                self.state = self._seeded({})
                return jsonrpc.result({})
            case {"method": "data/get"}:
                tables = compact_state(self._environment.schema, self.state.state())
                return jsonrpc.result({"parts": [{"kind": "data", "data": tables}]})
            case {"method": "data/add", "params": {"parts": [_, *_] as parts}}:
                try:
                    self._add(parts)
                except (McpyardError, ValueError, RecursionError) as error:
                    return jsonrpc.error(OPERATION_FAILED, str(error), data={"code": "add_failed"})
                return jsonrpc.result({})
            case {"method": "data/add"}:
                return jsonrpc.error(jsonrpc.INVALID_PARAMS, "`parts` must be a list with at least one part")
        return jsonrpc.error(jsonrpc.METHOD_NOT_FOUND, "Method not found")

    def _add(self, parts: list[Any]) -> None:
        """Add the rows of all the parts or, if one is wrong, of none."""
        tables: dict[str, list[Any]] = dict(self.state.state())
        for part in parts:
            seed = self._read(part)
            if not isinstance(seed, dict) or not all(isinstance(rows, list) for rows in seed.values()):
                raise ValueError("a part must map each table to a list of rows")
            for name, rows in seed.items():
                tables.setdefault(name, []).extend(rows)
        self.state = self._seeded(tables)

    def _read(self, part: Any) -> Any:
        """Return the JSON that a part holds or names."""
        match part:
            case {"kind": "data", "data": data}:
                return data
            case {"kind": "text", "text": str(text)}:
                return json.loads(text)
            case {"kind": "file", "file": {"bytes": str(encoded)}}:
                return json.loads(base64.b64decode(encoded))
            case {"kind": "file", "file": {"uri": str(uri)}}:
                url = urlsplit(uri)
                path = Path(url2pathname(url.path)).resolve()
                if url.scheme != "file" or not path.is_relative_to(self._folder):
                    raise ValueError(f"only file: URIs inside {self._folder} are read")
                return Document.read(path).data
        raise ValueError("a part must be data, text or a file")

    def _seeded(self, tables: dict[str, Any]) -> State:
        return State(self._environment, compile_seed(self._environment.schema, tables))
