"""Serve the page on loopback, under a path that other users and other sites can't guess."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from mcpyard import asgi_server
from mcpyard.access import Access
from mcpyard.errors import InputError
from mcpyard.reports.cost import Prices
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.viewer.episode_data import detail
from mcpyard.reports.viewer.page import page_for


@asynccontextmanager
async def serving_viewer(folder: Path, port: int = 0, prices: Prices | None = None) -> AsyncIterator[str]:
    """Serve a folder's page for as long as the context lasts, and give its URL."""
    page_for(folder, whole=False, prices=prices)  # Refuses a wrong folder before anything listens.

    token = secrets.token_hex(16)
    listener = asgi_server.listen("127.0.0.1", port)
    headers = [("x-content-type-options", "nosniff")]
    async with asgi_server.serving(_viewer_app(folder, token, prices), listener, headers=headers):
        yield f"{asgi_server.url_of(listener)}/{token}/"


def _viewer_app(folder: Path, token: str, prices: Prices | None) -> ASGIApp:
    # These two read files. They are not async, so Starlette runs them in threads.
    def page(request: Request) -> Response:
        return Response(page_for(folder, whole=False, prices=prices), media_type="text/html")

    def episode(request: Request) -> Response:
        task = request.path_params["task"]  # The route lets no slash through.
        if task == ".." or "\0" in task:
            raise HTTPException(404)
        result = RunFolder.open(folder).load(task, request.path_params["attempt"])
        return Response(to_json(detail(result, prices)), media_type="application/json; charset=utf-8")

    routes = [Route(f"/{token}/", page), Route(f"/{token}/{{task}}/{{attempt:int}}", episode)]
    app = Starlette(routes=routes, exception_handlers={404: _wrong_url, InputError: _unreadable})
    return Access().guarding(app)


async def _wrong_url(request: Request, error: Exception) -> Response:
    return Response("Use the whole URL that `mcpyard view` printed.", 404, media_type="text/plain")


async def _unreadable(request: Request, error: Exception) -> Response:
    return Response(str(error).encode(errors="replace"), 404, media_type="text/plain")
