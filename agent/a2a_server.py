"""The scripted agent as an A2A 0.3 server, with the two extensions that AgentEnv asks for."""

import asyncio
import json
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

from mcpyard.agent.a2a_card import agent_card
from mcpyard.agent.script_player import run_script
from mcpyard.errors import ScriptError
from mcpyard.script import Script

MAX_TASKS = 1000
MAX_REQUEST_BYTES = 8 * 2**20


class McpServer(BaseModel):
    url: str
    name: str | None = None
    headers: dict[str, str] | None = None


class Assignment(BaseModel):
    """A message's metadata may bring its own server and script, so that one agent serves many episodes."""

    mcp: McpServer | None = None
    script: Script | None = None


@dataclass
class Job:
    """What A2A calls a task."""

    context: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    state: str = "working"
    text: str | None = None
    trajectory: list[dict[str, Any]] = field(default_factory=list)
    work: asyncio.Task[None] = field(init=False)

    def view(self) -> dict[str, Any]:
        status: dict[str, Any] = {"state": self.state}
        if self.text is not None:
            parts = [{"kind": "text", "text": self.text}]
            status["message"] = {
                "kind": "message",
                "messageId": f"{self.id}-reply",
                "role": "agent",
                "parts": parts,
            }
        return {"kind": "task", "id": self.id, "contextId": self.context, "status": status}


class RpcError(Exception):
    pass


class AgentServer:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._server: McpServer | None = None
        self._jobs: dict[str, Job] = {}

    def app(self) -> ASGIApp:
        posts = {"/a2a": self._rpc, "/ext/mcp-config": self._configure, "/ext/trajectory": self._trajectory}

        async def card(request: Request) -> Response:
            return _json(agent_card(f"{request.base_url}a2a"))

        async def post(request: Request) -> Response:
            return await posts[request.scope["path"]](await request.body())

        routes = [Route(f"/.well-known/{name}.json", card) for name in ("agent", "agent-card")]
        routes += [Route(path, post, methods=["POST"]) for path in posts]
        return RequestBodyLimitMiddleware(Starlette(routes=routes), MAX_REQUEST_BYTES)

    async def _configure(self, body: bytes) -> Response:
        try:
            self._server = McpServer.model_validate_json(body)
        except ValidationError:
            return _json({"error": "Send the MCP server's `url`."}, 400)
        return _json({"status": "ok"})

    async def _trajectory(self, body: bytes) -> Response:
        try:
            return _json({"trajectory": self._jobs[json.loads(body)["task_id"]].trajectory})
        except (ValueError, LookupError, TypeError, RecursionError):
            return _json({"error": "Send the `task_id` of a known task."}, 404)

    async def _rpc(self, body: bytes) -> Response:
        try:
            request = json.loads(body)
        except (ValueError, RecursionError):
            return _json({"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error"}})
        envelope = {"jsonrpc": "2.0", "id": request.get("id") if isinstance(request, dict) else None}
        try:
            return _json(envelope | {"result": (await self._dispatch(request)).view()})
        except RpcError as error:
            return _json(envelope | {"error": {"code": error.args[0], "message": error.args[1]}})

    async def _dispatch(self, request: Any) -> Job:
        match request:
            case {"method": "message/send", "params": {"message": {"parts": list()} as message} as params}:
                job = self._start(message)
                match params:
                    case {"configuration": {"blocking": True}}:
                        await asyncio.wait([job.work])
                return job
            case {"method": "tasks/get" | "tasks/cancel" as method, "params": {"id": str(name)}}:
                if name not in self._jobs:
                    raise RpcError(-32001, "Task not found")
                job = self._jobs[name]
                if method == "tasks/cancel":
                    if not job.work.cancel():
                        raise RpcError(-32002, "Task cannot be canceled")
                    job.state = "canceled"
                return job
            case {"method": "message/send" | "tasks/get" | "tasks/cancel"}:
                raise RpcError(-32602, "Invalid params")
            case {"method": str()}:
                raise RpcError(-32601, "Method not found")
        raise RpcError(-32600, "Invalid request")

    def _start(self, message: dict[str, Any]) -> Job:
        try:
            assignment = Assignment.model_validate(message.get("metadata") or {})
            prompt = "\n".join(part["text"] for part in message["parts"] if "text" in part)
        except (ValidationError, TypeError) as error:
            raise RpcError(-32602, f"Invalid params: {error}") from None
        if len(self._jobs) == MAX_TASKS:
            if (oldest := next((job for job in self._jobs.values() if job.work.done()), None)) is None:
                raise RpcError(-32603, f"{MAX_TASKS} tasks are already running")
            del self._jobs[oldest.id]
        job = Job(context=str(message.get("contextId") or uuid.uuid4()))
        job.work = asyncio.create_task(self._work(job, assignment, prompt))
        self._jobs[job.id] = job
        return job

    async def _work(self, job: Job, assignment: Assignment, prompt: str) -> None:
        try:
            if (server := assignment.mcp or self._server) is None:
                raise ScriptError("no MCP server is set: post its URL to /ext/mcp-config first")
            script = assignment.script or self._script
            job.text = await run_script(
                script, prompt, server.url, headers=server.headers, on_call=job.trajectory.append
            )
            job.state = "completed"
        except ScriptError as error:
            job.state, job.text = "failed", str(error)


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")
