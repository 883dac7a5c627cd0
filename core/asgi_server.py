"""Serve an ASGI app with uvicorn. Every ordinary server of ours starts here."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from mcpyard.errors import InputError, Problem

_QUIET: dict[str, Any] = {
    "ws": "none",
    "log_level": "warning",
    "access_log": False,
    "proxy_headers": False,
    "server_header": False,
    "timeout_graceful_shutdown": 1,
}


class _BackgroundServer(uvicorn.Server):
    """A server that leaves Ctrl-C to the program around it."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket, or raise `InputError`. Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        what = f"Can't listen on port {port} of {host}: {error}."
        raise InputError(Problem(what, "Choose another port or host.")) from None

    # Connections inherit this. Without it, a body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Return the base URL of a listening socket, with no slash at the end."""
    host, port = listener.getsockname()[:2]
    if ":" in host:
        return f"http://[{host}]:{port}"
    return f"http://{host}:{port}"


def serve_forever(app: ASGIApp, listener: socket.socket, **settings: Any) -> None:
    """Serve as the whole program, until a signal ends it. The settings are those of `uvicorn.Config`."""
    uvicorn.Server(uvicorn.Config(app, **_QUIET | settings)).run([listener])


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket, **settings: Any) -> AsyncIterator[None]:
    """Serve in the background for as long as the context lasts."""
    settings.setdefault("lifespan", "off")
    server = _BackgroundServer(uvicorn.Config(app, **_QUIET | settings))
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running
