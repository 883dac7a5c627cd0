"""The program in an environment's sandbox: `python -m mcpyard.env_server.worker ENVIRONMENT SOCKET`."""

from mcpyard.startup import pause_gc, resume_gc

if __name__ == "__main__":
    pause_gc()

import socket
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import uvloop
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from mcpyard.asgi_server import serving
from mcpyard.calls import Reply
from mcpyard.deadline import interrupt_slow_tools
from mcpyard.env_server.control import Control
from mcpyard.env_server.environment import load_environment
from mcpyard.env_server.mcp_server import McpEndpoint, call_number, environment_server
from mcpyard.env_server.notice_socket import QuietControl
from mcpyard.env_server.registry import EpisodeRegistry
from mcpyard.errors import InputError

_KEEP_ALIVE_SECONDS = 10**6
"""Only the gateway connects, and it must never send a call on a connection that is just timing out."""


class EpisodesApp:
    """The ASGI app that serves `/TOKEN/mcp` for each open episode, and nothing else."""

    def __init__(self, registry: EpisodeRegistry) -> None:
        self._registry = registry
        server = environment_server(registry.environment, self._call)
        server.middleware.clear()  # This turns off the SDK's tracing, which nobody collects from a sandbox.
        self._endpoint = McpEndpoint(server)
        self.running = self._endpoint.running

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._registry.is_open(_token(scope)):
            await self._endpoint(scope, receive, send)
        else:
            await PlainTextResponse("No such episode.", 404)(scope, receive, send)

    async def _call(self, request: Request | None, tool: str, arguments: dict[str, Any]) -> Reply:
        assert request is not None
        return await self._registry.call(_token(request.scope), call_number(request), tool, arguments)


def _token(scope: Scope) -> str:
    path: str = scope["path"]
    return path.removeprefix("/").removesuffix("/mcp")


async def serve(registry: EpisodeRegistry, control: Control, socket_path: str) -> None:
    """Serve MCP on a Unix socket until the runner closes the control channel."""
    app = EpisodesApp(registry)
    listener = socket.create_server(socket_path, family=socket.AF_UNIX, backlog=2048)
    async with app.running(), serving(app, listener, timeout_keep_alive=_KEEP_ALIVE_SECONDS):
        await control.serve(registry.perform)


def main(source: str, socket_path: str) -> None:
    """Load an environment and serve its episodes. A load error is the reply to every request."""
    tempfile.tempdir = str(Path.cwd())  # The sandbox removes that folder, even if this process is killed.
    control = QuietControl()
    interrupt_slow_tools(or_exit=True)
    try:
        environment = load_environment(source)
    except InputError as error:
        traceback.print_exception(error.__cause__ or error)
        uvloop.run(control.serve(partial(_refuse, error)))
    else:
        uvloop.run(serve(EpisodeRegistry(environment, control.notify), control, socket_path))


async def _refuse(error: InputError, *_: object) -> NoReturn:
    raise error


if __name__ == "__main__":
    resume_gc()
    main(*sys.argv[1:])
