"""OpenEnv's HTTP routes and WebSocket, as a Starlette app."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_core import from_json
from starlette import status
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from mcpyard.access import Access, AccessMiddleware
from mcpyard.bridges.openenv.messages import answer_message, answer_rpc, encode, error_message
from mcpyard.bridges.openenv.pages import TASK_QUERIES, TaskQuery, fixed_pages
from mcpyard.bridges.openenv.refusal import RefusedMessage
from mcpyard.bridges.openenv.served_tasks import ServedTasks
from mcpyard.bridges.openenv.sessions import SessionPool, SessionSlot
from mcpyard.waiting import within

REFUSED_SOCKET_SECONDS = 60.0
"""How long a WebSocket that got no session stays open for its client to read why."""


def openenv_app(sessions: SessionPool, access: Access) -> ASGIApp:
    """Return the app, behind the access rules. Only /health needs no secret."""
    routes: list[BaseRoute] = [
        Route("/ws", _needs_upgrade),
        Route("/mcp", partial(_serve_rpc, sessions), methods=["POST"]),
    ]
    for path, page in fixed_pages(sessions.tasks).items():
        routes.append(Route(path, partial(_serve_page, page)))
    for path, query in TASK_QUERIES.items():
        routes.append(Route(path, partial(_serve_task_query, sessions.tasks, query), methods=["POST"]))

    http_app = Starlette(
        routes=routes,
        exception_handlers={404: _no_such_page, ClientDisconnect: _incomplete_body},
        max_body_size=sessions.tasks.max_request_bytes,
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # The WebSocket needs none of the middleware, which each of its messages would pass through.
        if scope["type"] == "websocket" and scope["path"] == "/ws":
            await _serve_websocket(sessions, WebSocket(scope, receive, send))
        else:
            await http_app(scope, receive, send)

    return AccessMiddleware(app, access, is_public=lambda path: path == "/health")


# HTTP


async def _serve_rpc(sessions: SessionPool, request: Request) -> Response:
    return _json_response(await answer_rpc(sessions, await request.body()))


async def _serve_page(page: Any, request: Request) -> Response:
    return _json_response(page)


async def _serve_task_query(tasks: ServedTasks, query: TaskQuery, request: Request) -> Response:
    body = await request.body()
    try:
        return _json_response(query(tasks, dict(from_json(body))))
    except RefusedMessage as refusal:
        return _error_response(400, str(refusal))
    except (ValueError, TypeError):
        return _error_response(400, "Send a JSON object with a `split`, and whole numbers as indexes.")


async def _needs_upgrade(request: Request) -> Response:
    return _error_response(426, "This path takes a WebSocket.")


async def _no_such_page(request: Request, error: Exception) -> Response:
    return _error_response(404, "No such page. Episodes run on the WebSocket at /ws.")


async def _incomplete_body(request: Request, error: Exception) -> Response:
    return _error_response(400, "The connection closed before the body had arrived.")


def _error_response(status_code: int, detail: str) -> Response:
    return _json_response({"detail": detail}, status_code)


def _json_response(value: Any, status_code: int = 200) -> Response:
    return Response(encode(value), status_code, media_type="application/json")


# WebSocket


async def _serve_websocket(sessions: SessionPool, websocket: WebSocket) -> None:
    """Serve a new session, which ends with the WebSocket, or join one that was created over HTTP."""
    session_id = None
    if websocket.scope["query_string"]:
        session_id = websocket.query_params.get("session_id")

    with suppress(WebSocketDisconnect):
        await websocket.accept()
        try:
            slot = sessions.find(session_id) if session_id else sessions.create(needs_reset=True)
        except RefusedMessage as refusal:
            await _refuse(websocket, refusal)
            return

        try:
            await _answer_messages(websocket, slot)
        finally:
            if not session_id:
                await sessions.close(slot)


async def _refuse(websocket: WebSocket, refusal: RefusedMessage) -> None:
    await _send(websocket, error_message(refusal))
    with suppress(TimeoutError):  # The client reads only after it has sent something.
        await within(REFUSED_SOCKET_SECONDS, _receive(websocket))
    await _close(websocket)


async def _answer_messages(websocket: WebSocket, slot: SessionSlot) -> None:
    """Answer each message in turn, until either side closes the WebSocket."""
    closing: list[asyncio.Task[None]] = []

    def hang_up() -> None:
        # In a task, because closing waits for a client that has stopped reading.
        reason = "The session was closed, or it expired."
        closing.append(asyncio.create_task(_close(websocket, status.WS_1001_GOING_AWAY, reason)))

    with slot.connected(hang_up):
        while answer := await answer_message(slot, await _receive(websocket)):
            await _send(websocket, answer)
    await _close(websocket)


async def _receive(websocket: WebSocket) -> bytes:
    """Return the next message, whether it is text or binary."""
    event = await websocket.receive()
    if event["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(event["code"])

    text: str | None = event.get("text")
    if text is not None:
        return text.encode()
    return bytes(event["bytes"])


async def _send(websocket: WebSocket, answer: Any) -> None:
    if websocket.application_state != WebSocketState.CONNECTED:
        raise WebSocketDisconnect(status.WS_1001_GOING_AWAY)
    await websocket.send_text(encode(answer).decode())


async def _close(websocket: WebSocket, code: int = status.WS_1000_NORMAL_CLOSURE, reason: str = "") -> None:
    if websocket.application_state == WebSocketState.CONNECTED:
        with suppress(WebSocketDisconnect):
            await websocket.close(code, reason)
