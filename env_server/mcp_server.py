"""An environment behind the official MCP SDK: every revision and both HTTP transports, on one URL."""

from collections.abc import Callable
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from mcpyard import __version__
from mcpyard.access import LOOPBACK
from mcpyard.calls import Reply
from mcpyard.env_server.environment import Environment

Caller = Callable[[Request | None, str, dict[str, Any]], Reply]
"""Runs a tool in the episode that a request belongs to. Over stdio there is no request."""


def mcp_server(environment: Environment, call: Caller) -> Server[Any]:
    tools = environment.tools
    listing = types.ListToolsResult(
        tools=[types.Tool.model_validate(tool.listing) for tool in tools.values()]
    )

    async def list_tools(_: ServerRequestContext[Any], params: Any) -> types.ListToolsResult:
        return listing

    async def call_tool(
        ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> dict[str, Any]:
        if params.name not in tools:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
        reply = call(ctx.request, params.name, params.arguments or {})
        # The SDK validates this for the client's revision. A model would only be built to be dumped again.
        return reply.as_result() | {"resultType": "complete"}

    # On each call the SDK searches the schema for arguments that come as headers too. Few tools have any.
    schemas = {name: tool.listing["inputSchema"] for name, tool in tools.items()}
    with_headers = {name: schema for name, schema in schemas.items() if "x-mcp-header" in str(schema)}
    server: Server[Any] = Server(
        environment.name,
        version=__version__,
        instructions=environment.instructions,
        on_list_tools=list_tools,
        get_tool_input_schema=with_headers.get,
    )
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    server.middleware.clear()  # Its only one makes tracing spans, and the gateway keeps the record.
    return server


def only_hosts(*hosts: str) -> TransportSecuritySettings:
    """Refuse other Host and Origin headers, which a session manager built by hand doesn't do by itself."""
    return TransportSecuritySettings(
        allowed_hosts=[f"{host}{port}" for host in hosts for port in ("", ":*")],
        allowed_origins=[f"http://{host}{port}" for host in LOOPBACK for port in ("", ":*")],
    )


class McpEndpoint:
    """The ASGI app for a path that ends in `/mcp`. State lives in episodes, so it keeps no MCP sessions."""

    def __init__(self, server: Server[Any], security: TransportSecuritySettings) -> None:
        self._server = server
        self._guard = TransportSecurityMiddleware(security)
        self._old_transport = SseServerTransport("/mcp", security)
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, security_settings=security
        )
        self.running = self._manager.run

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST" and b"session_id=" in scope["query_string"]:
            await self._old_transport.handle_post_message(scope, receive, send)
        elif scope["method"] == "GET" and await self._opens_old_transport(Request(scope)):
            beside_this_url = {**scope, "root_path": scope["path"].removesuffix("/mcp")}
            async with self._old_transport.connect_sse(beside_this_url, receive, send) as (read, write):
                await self._server.run(read, write, self._server.create_initialization_options())
        else:
            await self._manager.handle_request(scope, receive, send)

    async def _opens_old_transport(self, request: Request) -> bool:
        """A 2024-11-05 client starts with a GET for events, before any revision is agreed."""
        wants_events = "text/event-stream" in request.headers.get("accept", "")
        is_old = request.headers.get("mcp-protocol-version", "2024-11-05") == "2024-11-05"
        return wants_events and is_old and await self._guard.validate_request(request) is None
