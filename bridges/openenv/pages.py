"""What OpenEnv's tools ask a server about itself and its tasks. Only names and prompts are given out."""

from typing import Any

from pydantic_core import from_json

from mcpyard import __version__
from mcpyard.bridges.openenv.sessions import STANDARD_SPLITS, Refused, Sessions
from mcpyard.gateway.wire import HttpError, Request
from mcpyard.task import Task

NAME = "mcpyard"


def _object(**types: str | list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": kind} for name, kind in types.items()}}


_FIXED: dict[str, Any] = {
    "/health": {"status": "healthy"},
    "/metadata": {"name": NAME, "description": "Tool-use tasks, graded on state.", "version": __version__},
    "/schema": {
        "action": _object(type="string", tool_name="string", arguments="object"),
        "observation": _object(
            metadata="object",
            tools="array",
            tool_name="string",
            result=["object", "null"],
            error=["object", "null"],
        ),
        "state": _object(
            episode_id=["string", "null"], step_count="integer", task=["string", "null"], done="boolean"
        ),
    },
    "/list_environments": [NAME],
}
_TASK_PAGES = [f"/{NAME}/{name}" for name in ("tasks", "num_tasks", "task", "task_range")]
_METHODS = dict.fromkeys([*_FIXED, f"/{NAME}/splits"], "get") | dict.fromkeys(["/mcp", *_TASK_PAGES], "post")
_FIXED["/openapi.json"] = {
    "openapi": "3.1.0",
    "info": {"title": "OpenEnv Environment HTTP API", "version": "1.0.0"},
    "paths": {
        path: {verb: {"responses": {"200": {"description": "JSON"}}}} for path, verb in _METHODS.items()
    },
}


def page(sessions: Sessions, request: Request) -> Any:
    if request.method == "GET" and request.path in _FIXED:
        return _FIXED[request.path]
    if request.method == "GET" and request.path == f"/{NAME}/splits":
        return [{"name": n, "type": n if n in STANDARD_SPLITS else "validation"} for n in sessions.splits]
    if request.method != "POST" or request.path not in _TASK_PAGES:
        raise HttpError(404, "No such page. Episodes run on the WebSocket at /ws.")
    try:
        return _about_tasks(sessions, request.path.rpartition("/")[2], dict(from_json(request.body)))
    except Refused as refusal:
        raise HttpError(400, str(refusal)) from None
    except (ValueError, TypeError):
        raise HttpError(400, "Send a JSON object with a `split`, and whole numbers as indexes.") from None


def _about_tasks(sessions: Sessions, question: str, asked: dict[str, Any]) -> dict[str, Any]:
    tasks = sessions.split(asked.get("split"))
    if question == "num_tasks":
        return {"num_tasks": len(tasks)}
    if question == "task":
        return {"task": _shown(sessions.choose({"split": asked["split"], "index": asked.get("index")}))}
    return {"tasks": list(map(_shown, tasks[asked.get("start") : asked.get("stop")])), "env_name": NAME}


def _shown(task: Task) -> dict[str, Any]:
    return {"task": task.name, "prompt": task.prompt}
