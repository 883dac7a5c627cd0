"""The MCP server that the gateway reaches in place of a foreign one. It has no address.

The foreign server keeps one session with us, whichever revision and transport the agent chooses.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import mcp_types as types
from mcp import Client, MCPError
from mcp.server import Server, ServerRequestContext
from starlette.types import ASGIApp, Message

from mcpyard.bridges.backend import ServerInfo
from mcpyard.bridges.connection import in_own_task
from mcpyard.calls import CALL_HEADER
from mcpyard.env_server.mcp_server import McpEndpoint
from mcpyard.gateway import wire
from mcpyard.gateway.pool import Pool
from mcpyard.gateway.route import Upstream
from mcpyard.streams import Stream

NumberedCaller = Callable[[int | None, str, dict[str, Any]], Awaitable[types.CallToolResult]]
"""Its first argument is the gateway's number for the call."""


@asynccontextmanager
async def front(
    offer: ServerInfo, call: NumberedCaller, token: str, on_read: Callable[[], None] = lambda: None
) -> AsyncIterator[Upstream]:
    """`on_read` is told when the agent asks the foreign server for a resource or a prompt."""
    tasks: set[asyncio.Future[Any]] = set()

    def start(work: Awaitable[Any]) -> asyncio.Future[Any]:
        tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(tasks.discard)
        return task

    listing = types.ListToolsResult(tools=[types.Tool.model_validate(t) for t in offer.tools.values()])

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return listing

    async def call_tool(ctx: ServerRequestContext[Any], params: types.CallToolRequestParams) -> Any:
        if params.name not in offer.tools:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
        assert ctx.request is not None
        number = ctx.request.headers.get(CALL_HEADER)
        # A call that has begun is seen through, even if the agent leaves, so that its effect is known.
        calling = start(call(int(number) if number else None, params.name, params.arguments or {}))
        calling.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(calling)

    server = Server(
        offer.name,
        instructions=offer.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        **(_passed_on(offer.client, on_read) if offer.client else {}),
    )
    endpoint = McpEndpoint(server)

    async def dial() -> Stream:
        near, far = socket.socketpair()
        start(_serve(endpoint, *await asyncio.open_connection(sock=far)))
        return await asyncio.open_connection(sock=near)

    pool = Pool(dial)
    async with in_own_task(endpoint.running()):
        try:
            yield Upstream(pool, f"/{token}/mcp")
        finally:
            pool.close()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


def _passed_on(client: Client, on_read: Callable[[], None]) -> dict[str, Any]:
    asks: dict[str, Callable[[Any], Awaitable[Any]]] = {}
    if client.server_capabilities.resources:
        asks["on_list_resources"] = lambda p: client.list_resources(cursor=p and p.cursor)
        asks["on_list_resource_templates"] = lambda p: client.list_resource_templates(cursor=p and p.cursor)
        asks["on_read_resource"] = lambda p: client.read_resource(p.uri)
    if client.server_capabilities.prompts:
        asks["on_list_prompts"] = lambda p: client.list_prompts(cursor=p and p.cursor)
        asks["on_get_prompt"] = lambda p: client.get_prompt(p.name, p.arguments)

    async def handle(name: str, _: Any, params: Any) -> Any:
        on_read()
        return await asks[name](params)

    return {name: partial(handle, name) for name in asks}


async def _serve(app: ASGIApp, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """One request from the gateway, which has already checked and sized it."""
    messages: list[Message] = []

    async def receive() -> Message:
        if messages:
            return messages.pop()
        with suppress(OSError):
            await reader.read()
        return {"type": "http.disconnect"}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = [(k.decode().lower(), v.decode("latin-1")) for k, v in message.get("headers", ())]
            writer.write(wire.encode_response(message["status"], headers, None, last=True))
            return
        if body := message.get("body"):
            writer.write(wire.encode_chunk(body))
        if not message.get("more_body"):
            writer.write(wire.encode_chunk(b""))
        await writer.drain()

    try:
        with suppress(*wire.BROKEN):
            request = await wire.read_request(reader, b"")
            messages.append({"type": "http.request", "body": await wire.read_body(reader, request, 2**30)})
            headers = [(name.encode(), value.encode("latin-1")) for name, value in request.headers]
            scope = {"type": "http", "method": request.method, "path": request.path, "headers": headers}
            await app(scope | {"query_string": request.query.encode()}, receive, send)
    finally:
        writer.close()
