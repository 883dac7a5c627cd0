"""The MCP server that the gateway reaches in place of a foreign server or of several environments.

A foreign server keeps one session with us, whichever revision and transport the agent chooses.
"""

import asyncio
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import mcp_types as types
from mcp import Client, MCPError
from mcp.server import ServerRequestContext
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from mcpyard.agent.mcp_client import in_own_task
from mcpyard.asgi_server import serving
from mcpyard.bridges.backend import ServerInfo
from mcpyard.bridges.connection import ClientRequest
from mcpyard.env_server.mcp_server import McpEndpoint, call_number, mcp_server
from mcpyard.errors import PermanentError
from mcpyard.interfaces import RunContext
from mcpyard.streams import Endpoint

NumberedCaller = Callable[[int | None, str, dict[str, Any]], Awaitable[types.CallToolResult]]
"""Its first argument is the gateway's number for the call."""
Reader = Callable[[ClientRequest[Any]], Awaitable[Any]]
"""Makes a request for a resource or a prompt."""

KEEP_ALIVE_SECONDS = 10**6
"""Only the gateway connects, and it must never lose a call to a timeout."""


@asynccontextmanager
async def mcp_facade(
    run: RunContext,
    token: str,
    info: ServerInfo,
    call: NumberedCaller,
    read: Reader | None = None,
) -> AsyncIterator[Endpoint]:
    """Serve one episode's tools over MCP. With `read`, serve its resources and prompts too."""
    host = await run.shared(FacadeHost, lambda: run.keep_open(_started_host()))
    running_calls: set[asyncio.Future[types.CallToolResult]] = set()

    def forget(finished: asyncio.Future[Any]) -> None:
        running_calls.discard(finished)
        if not finished.cancelled():
            finished.exception()  # Or asyncio would log the error of a call whose agent has left.

    async def call_tool(
        request: Request | None, tool: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        # A call that has begun is seen through, even if the agent leaves, so that its effect is known.
        calling = asyncio.ensure_future(call(call_number(request), tool, arguments))
        running_calls.add(calling)
        calling.add_done_callback(forget)
        await asyncio.wait([calling])
        if calling.cancelled():
            raise MCPError(types.INTERNAL_ERROR, "The episode ended first. The call may have run.")
        return calling.result()

    handlers = {}
    if info.connection is not None and read is not None:
        handlers = _forwarding_handlers(info.connection.client.server_capabilities, read)
    server = mcp_server(info.name, info.tools.values(), call_tool, instructions=info.instructions, **handlers)
    app = McpEndpoint(server)
    async with in_own_task(app.running()), host.mounted(app, token) as endpoint:
        try:
            yield endpoint
        finally:
            for calling in running_calls:
                calling.cancel()
            await asyncio.gather(*running_calls, return_exceptions=True)


def _forwarding_handlers(capabilities: types.ServerCapabilities, read: Reader) -> dict[str, Any]:
    """Return the SDK's handlers that pass requests for resources and prompts on to a foreign server."""
    requests: dict[str, Callable[[Client, Any], Awaitable[Any]]] = {}
    if capabilities.resources:
        requests["on_list_resources"] = partial(_list_page, Client.list_resources)
        requests["on_list_resource_templates"] = partial(_list_page, Client.list_resource_templates)
        requests["on_read_resource"] = lambda client, params: client.read_resource(params.uri)
    if capabilities.prompts:
        requests["on_list_prompts"] = partial(_list_page, Client.list_prompts)
        requests["on_get_prompt"] = lambda client, params: client.get_prompt(params.name, params.arguments)

    async def forward(name: str, _: ServerRequestContext[Any], params: Any) -> Any:
        return await read(lambda client: requests[name](client, params))

    return {name: partial(forward, name) for name in requests}


async def _list_page(
    list_method: Callable[..., Awaitable[Any]], client: Client, params: types.PaginatedRequestParams | None
) -> Any:
    return await list_method(client, cursor=params.cursor if params else None)


class FacadeHost:
    """The ASGI app behind a run's one Unix socket, which passes each request to its episode's facade."""

    def __init__(self, socket_path: Path) -> None:
        self._dial = partial(asyncio.open_unix_connection, socket_path)
        self._facades: dict[str, tuple[ASGIApp, str]] = {}
        """By private path, each facade and its episode's token."""

    @asynccontextmanager
    async def mounted(self, app: ASGIApp, token: str) -> AsyncIterator[Endpoint]:
        """Serve an episode's facade, and give its endpoint."""
        # The agent knows the token. A path of its own keeps out even an agent that finds the socket.
        private_path = f"/{secrets.token_hex(16)}"
        self._facades[private_path] = (app, token)
        try:
            yield Endpoint(self._dial, private_path)
        finally:
            del self._facades[private_path]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] not in self._facades:
            await PlainTextResponse("No such episode.", 404)(scope, receive, send)
            return
        app, token = self._facades[scope["path"]]
        # The 2024-11-05 transport tells its client where to post, which must be the gateway's path.
        await app({**scope, "path": f"/{token}/mcp"}, receive, send)


@asynccontextmanager
async def _started_host() -> AsyncIterator[FacadeHost]:
    """Start the server that all episodes of a run share, because uvicorn takes 0.2 seconds to stop."""
    async with AsyncExitStack() as stack:
        try:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="mcpyard-"))
            socket_path = Path(folder, "mcp")
            listener = stack.enter_context(socket.create_server(str(socket_path), family=socket.AF_UNIX))
        except OSError as error:
            fix = "Set TMPDIR to a writable folder with a short path."
            raise PermanentError(f"Can't make a socket in the temporary folder: {error}. {fix}") from error

        host = FacadeHost(socket_path)
        await stack.enter_async_context(serving(host, listener, timeout_keep_alive=KEEP_ALIVE_SECONDS))
        yield host
