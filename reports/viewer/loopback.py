"""Serve a page on loopback, under a path that other users and other sites can't guess."""

import hmac
import os
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount

from mcpyard import asgi_server
from mcpyard.access import Access
from mcpyard.errors import InputError

_SECRET_BYTES = 32
_HEADERS = [("x-content-type-options", "nosniff"), ("cache-control", "no-store")]


@asynccontextmanager
async def serving_privately(
    routes: Sequence[BaseRoute], port: int = 0, *, subject: str | None = None
) -> AsyncIterator[str]:
    """Serve routes under a token for as long as the context lasts, and give their URL.

    The token is new each time. With a `subject`, it is the same whenever this user serves that subject on
    this port, so that links outlast a restart.
    """
    listener = asgi_server.listen("127.0.0.1", port)
    origin = asgi_server.url_of(listener)
    token = secrets.token_hex(16)
    if subject is not None:
        token = hmac.digest(_users_secret(), os.fsencode(f"{origin} {subject}"), "sha256")[:16].hex()

    handlers: dict[Any, Any] = {404: _wrong_url, InputError: _wrong_input}
    app = Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers)
    async with asgi_server.serving(Access().guarding(app), listener, headers=_HEADERS):
        yield f"{origin}/{token}/"


def json_response(value: Any) -> Response:
    return Response(to_json(value), media_type="application/json; charset=utf-8")


def _users_secret() -> bytes:
    """Return the secret in a file that only this user can read. A user who can't keep one gets a new one."""
    state_home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    path = Path(state_home, "mcpyard", "viewer-secret")
    with suppress(OSError):
        saved = path.read_bytes()
        if len(saved) == _SECRET_BYTES:
            return saved

    secret = secrets.token_bytes(_SECRET_BYTES)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_bytes(secret)
    return secret


async def _wrong_url(request: Request, error: Exception) -> Response:
    return Response("Use the whole URL that mcpyard printed.", 404, media_type="text/plain")


async def _wrong_input(request: Request, error: Exception) -> Response:
    return Response(str(error).encode(errors="replace"), 400, media_type="text/plain")
