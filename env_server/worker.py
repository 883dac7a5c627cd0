"""The program in an environment's sandbox: `python -m mcpyard.env_server.worker ENVIRONMENT SOCKET`."""

import gc

if __name__ == "__main__":
    gc.set_threshold(20_000)  # The default would stop the imports below hundreds of times.

import asyncio
import socket
import sys
import traceback
from typing import Any

import uvicorn
import uvloop
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from mcpyard.access import LOOPBACK
from mcpyard.calls import CALL_HEADER, Reply
from mcpyard.env_server.control import Control
from mcpyard.env_server.deadline import interrupt_slow_tools
from mcpyard.env_server.environment import load_environment
from mcpyard.env_server.joined_writes import JoinedWrites
from mcpyard.env_server.mcp_server import McpEndpoint, mcp_server, only_hosts
from mcpyard.env_server.registry import Host
from mcpyard.errors import InputError


def _token(scope: Scope) -> str:
    path: str = scope["path"]
    return path.removeprefix("/").removesuffix("/mcp")


def episodes_app(host: Host, endpoint: McpEndpoint) -> ASGIApp:
    """Serve `/TOKEN/mcp` for each open episode, and nothing else."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        found = endpoint if host.is_open(_token(scope)) else PlainTextResponse("No such episode.", 404)
        await found(scope, receive, send)

    return app


async def serve(host: Host, control: Control, address: str) -> None:
    def call(request: Request | None, tool: str, arguments: dict[str, Any]) -> Reply:
        assert request is not None
        number = request.headers.get(CALL_HEADER)
        return host.call(_token(request.scope), int(number) if number else None, tool, arguments)

    endpoint = McpEndpoint(mcp_server(host.environment, call), only_hosts(*LOOPBACK))
    config = uvicorn.Config(
        episodes_app(host, endpoint),
        http=JoinedWrites,
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=10**6,  # Only the gateway connects, and it must never lose a write to a timeout.
    )
    listener = socket.create_server(address, family=socket.AF_UNIX, backlog=2048)
    async with endpoint.running():
        serving = asyncio.create_task(uvicorn.Server(config).serve([listener]))
        await control.serve(host)
        serving.cancel()


def main(source: str, address: str) -> None:
    control = Control()
    try:
        host = Host(load_environment(source))
    except InputError as error:
        traceback.print_exception(error.__cause__ or error)
        control.reply(error=str(error))
        sys.exit(1)
    interrupt_slow_tools()
    uvloop.run(serve(host, control, address))


if __name__ == "__main__":
    main(*sys.argv[1:])
