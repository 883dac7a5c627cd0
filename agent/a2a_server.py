"""The scripted agent as a server of A2A 1.0 and 0.3, with the two extensions that AgentEnv asks for."""

import asyncio
import json
import math
import uuid
from dataclasses import dataclass, field
from typing import Any

from mcp.server.transport_security import RequestBodyLimitMiddleware
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from mcpyard import jsonrpc
from mcpyard.agent.a2a_card import agent_card
from mcpyard.agent.a2a_versions import VERSIONS, A2aVersion
from mcpyard.agent.script_player import run_script
from mcpyard.errors import ScriptError
from mcpyard.script import Script

CALL_SECONDS = 30.0
MAX_TASKS = 1000
MAX_REQUEST_BYTES = 8 * 2**20


class McpServer(BaseModel):
    """The MCP server that a client gives to the agent."""

    url: str
    name: str | None = None
    headers: dict[str, str] | None = None


@dataclass
class A2aTask:
    """One message's work, which A2A calls a task."""

    context: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    state: str = "working"
    text: str | None = None
    trajectory: list[dict[str, Any]] = field(default_factory=list)

    def as_json(self, version: A2aVersion) -> dict[str, Any]:
        return version.task({"id": self.id, "contextId": self.context}, self.state, self.text)


class A2aError(Exception):
    """A request that is answered with a JSON-RPC error."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class AgentServer:
    """Plays a script for each message, on the MCP server that it was last given."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._server: McpServer | None = None
        self._tasks: dict[str, A2aTask] = {}
        self._work: dict[str, asyncio.Task[None]] = {}

    def app(self) -> ASGIApp:
        routes = [
            Route("/.well-known/agent.json", self._card),
            Route("/.well-known/agent-card.json", self._card),
            Route("/a2a", self._rpc, methods=["POST"]),
            Route("/ext/mcp-config", self._configure, methods=["POST"]),
            Route("/ext/trajectory", self._trajectory, methods=["POST"]),
        ]
        return RequestBodyLimitMiddleware(Starlette(routes=routes), MAX_REQUEST_BYTES)

    async def _card(self, request: Request) -> Response:
        return _json(agent_card(f"{request.base_url}a2a"))

    async def _configure(self, request: Request) -> Response:
        try:
            self._server = McpServer.model_validate_json(await request.body())
        except ValidationError:
            return _json({"error": "Send the MCP server's `url`."}, 400)
        return _json({"status": "ok"})

    async def _trajectory(self, request: Request) -> Response:
        try:
            task = self._tasks[(await request.json())["task_id"]]
        except (ValueError, LookupError, TypeError, RecursionError):
            return _json({"error": "Send the `task_id` of a known task."}, 404)
        return _json({"trajectory": task.trajectory})

    async def _rpc(self, request: Request) -> Response:
        try:
            message = await request.json()
        except (ValueError, RecursionError):
            return _json(jsonrpc.response(None, jsonrpc.error(jsonrpc.PARSE_ERROR, "Parse error")))

        request_id = _request_id(message)
        try:
            result = await self._dispatch(message)
        except A2aError as error:
            return _json(jsonrpc.response(request_id, jsonrpc.error(error.code, str(error))))
        return _json(jsonrpc.response(request_id, jsonrpc.result(result)))

    async def _dispatch(self, request: Any) -> dict[str, Any]:
        """Return a request's result, in the version of A2A that has its method."""
        if not isinstance(request, dict) or not isinstance(request.get("method"), str):
            raise A2aError(jsonrpc.INVALID_REQUEST, "Invalid request")
        for version in VERSIONS:
            if request["method"] in (version.send, version.get, version.cancel):
                return await self._answer(version, request["method"], request.get("params"))
        raise A2aError(jsonrpc.METHOD_NOT_FOUND, "Method not found")

    async def _answer(self, version: A2aVersion, method: str, params: Any) -> dict[str, Any]:
        match method, params:
            case version.send, {"message": {"parts": list()} as message}:
                task = await self._send(message, wait=version.wants_to_wait(params))
                return version.wrap(task.as_json(version))
            case version.get, {"id": str(task_id)}:
                return self._find(task_id).as_json(version)
            case version.cancel, {"id": str(task_id)}:
                return self._cancel(task_id).as_json(version)
        raise A2aError(jsonrpc.INVALID_PARAMS, "Invalid params")

    async def _send(self, message: dict[str, Any], *, wait: bool) -> A2aTask:
        """Start a task for a message, and wait for it if the client asks to."""
        try:
            prompt = "\n".join(part["text"] for part in message["parts"] if "text" in part)
        except TypeError as error:
            raise A2aError(jsonrpc.INVALID_PARAMS, f"Invalid params: {error}") from None

        self._make_room()
        task = A2aTask(context=str(message.get("contextId") or uuid.uuid4()))
        work = asyncio.create_task(self._play(task, prompt))
        self._tasks[task.id] = task
        self._work[task.id] = work
        if wait:
            await asyncio.wait([work])
        return task

    def _find(self, task_id: str) -> A2aTask:
        if task_id not in self._tasks:
            raise A2aError(-32001, "Task not found")
        return self._tasks[task_id]

    def _cancel(self, task_id: str) -> A2aTask:
        task = self._find(task_id)
        if not self._work[task_id].cancel():
            raise A2aError(-32002, "Task cannot be canceled")
        task.state = "canceled"
        return task

    def _make_room(self) -> None:
        """Forget the oldest finished task, if as many are kept as may be."""
        if len(self._tasks) < MAX_TASKS:
            return
        for task_id, work in self._work.items():
            if work.done():
                del self._tasks[task_id]
                del self._work[task_id]
                return
        raise A2aError(jsonrpc.INTERNAL_ERROR, f"{MAX_TASKS} tasks are already running")

    async def _play(self, task: A2aTask, prompt: str) -> None:
        server = self._server
        try:
            if server is None:
                raise ScriptError("no MCP server is set: post its URL to /ext/mcp-config first")
            task.text = await run_script(
                self._script,
                prompt,
                server.url,
                headers=server.headers,
                on_call=task.trajectory.append,
                timeout=CALL_SECONDS,
            )
            task.state = "completed"
        except ScriptError as error:
            task.text = str(error)
            task.state = "failed"


def _request_id(message: Any) -> str | float | None:
    """Return a request's id, or None if it has none that JSON-RPC allows."""
    match message:
        case {"id": str() | int() as request_id}:
            return request_id
        case {"id": float(number)} if math.isfinite(number):
            return number
    return None


def _json(value: Any, status: int = 200) -> Response:
    """Return a JSON response. Starlette's own can't encode a lone surrogate, which a client may send."""
    return Response(json.dumps(value), status, media_type="application/json")
