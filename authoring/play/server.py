"""Serve the console on loopback, to its own page and no other."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from mcpyard.authoring.play.console import PlayConsole
from mcpyard.authoring.play.playthrough import Playthrough
from mcpyard.authoring.play.start import PlayStart
from mcpyard.authoring.saved_runs import without_judges
from mcpyard.documents import validation_mistakes
from mcpyard.errors import InputError, Notify, Problem, YardError, format_path
from mcpyard.reports.viewer.document import SHARED_SCRIPTS, SHARED_STYLES, html_document
from mcpyard.reports.viewer.loopback import json_response, serving_privately
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice

MAX_REQUEST_BYTES = 4 * 2**20
_PAGE = Path(__file__).parent / "page"
_SCRIPTS = (
    "fields.js",
    "groups.js",
    "answers.js",
    "session.js",
    "moves.js",
    "watch.js",
    "saving.js",
    "main.js",
)

Action = Callable[[Playthrough], Awaitable[dict[str, Any]]]


@asynccontextmanager
async def serving_console(
    start: PlayStart, sandbox: SandboxChoice, notify: Notify, port: int = 0
) -> AsyncIterator[str]:
    """Serve the console for as long as the context lasts, and give its URL."""
    async with await Runtime.without_agents([start.task], sandbox, notify) as runtime:
        await runtime.prepare([without_judges(start.task)])
        console = PlayConsole(start, runtime, sandbox, notify)
        async with serving_privately(_routes(console), port) as url:
            yield url


def _routes(console: PlayConsole) -> list[Route]:
    scripts = [*SHARED_SCRIPTS, *(_PAGE / name for name in _SCRIPTS)]
    document = html_document([*SHARED_STYLES, _PAGE / "play.css"], scripts, console.page_data())

    async def page(request: Request) -> Response:
        return HTMLResponse(document, headers={"x-frame-options": "DENY"})

    lock = asyncio.Lock()  # `check` moves this process's working folder, so requests take turns.
    routes = [Route("/", page)]
    for name, action in {"view": console.view, "check": console.check, "save": console.save}.items():
        endpoint = partial(_answer, action, lock)
        routes.append(Route(f"/{name}", endpoint, methods=["POST"], max_body_size=MAX_REQUEST_BYTES))
    return routes


async def _answer(action: Action, lock: asyncio.Lock, request: Request) -> Response:
    _refuse_other_pages(request)
    playthrough = _parsed(await request.body())
    try:
        async with lock:
            return json_response(await action(playthrough))
    except YardError as error:
        raise HTTPException(500, str(error)) from None


def _refuse_other_pages(request: Request) -> None:
    """Refuse a page on another port of this machine too, which the viewer's guard lets through."""
    if request.headers.get("origin") != f"http://{request.headers.get('host')}":
        raise HTTPException(403, "Only the console's own page may send this.")


def _parsed(body: bytes) -> Playthrough:
    try:
        return Playthrough.model_validate_json(body)
    except ValidationError as error:
        problems = []
        for where, what, fix in validation_mistakes(error):
            problems.append(Problem(f"{format_path(where[-1:]) or 'The request'}: {what}", fix))
        raise InputError(*problems) from None
