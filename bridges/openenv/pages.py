"""What OpenEnv's tools ask a server about itself and its tasks. Only names and prompts are given out."""

from collections.abc import Callable
from typing import Any

from mcpyard import __version__
from mcpyard.bridges.openenv.served_tasks import STANDARD_SPLITS, ServedTasks
from mcpyard.jsonrpc import Json
from mcpyard.task import Task

NAME = "mcpyard"

TaskQuery = Callable[[ServedTasks, Json], Json]
"""Answers a POST about tasks, given the request's body."""


def _count_tasks(tasks: ServedTasks, query: Json) -> Json:
    return {"num_tasks": len(tasks.split(query.get("split")))}


def _one_task(tasks: ServedTasks, query: Json) -> Json:
    tasks.split(query.get("split"))  # Unlike a reset, this query must name a split.
    task = tasks.choose({"split": query["split"], "index": query.get("index")})
    return {"task": _describe(task)}


def _task_range(tasks: ServedTasks, query: Json) -> Json:
    chosen = tasks.split(query.get("split"))[query.get("start") : query.get("stop")]
    return {"tasks": [_describe(task) for task in chosen], "env_name": NAME}


def _describe(task: Task) -> Json:
    return {"task": task.name, "prompt": task.full_prompt}


TASK_QUERIES: dict[str, TaskQuery] = {
    f"/{NAME}/tasks": _task_range,
    f"/{NAME}/num_tasks": _count_tasks,
    f"/{NAME}/task": _one_task,
    f"/{NAME}/task_range": _task_range,
}


def fixed_pages(tasks: ServedTasks) -> dict[str, Any]:
    """Return the JSON for each path that takes a GET."""
    description = "Tool-use tasks, graded on state."
    pages: dict[str, Any] = {
        "/health": {"status": "healthy"},
        "/metadata": {"name": NAME, "description": description, "version": __version__},
        "/schema": _schemas(),
        "/list_environments": [NAME],
        f"/{NAME}/splits": [_describe_split(name) for name in tasks.splits],
    }
    pages["/openapi.json"] = _openapi(list(pages), ["/mcp", *TASK_QUERIES])
    return pages


def _describe_split(name: str) -> Json:
    return {"name": name, "type": name if name in STANDARD_SPLITS else "validation"}


def _schemas() -> Json:
    action = _object_schema(type="string", tool_name="string", arguments="object")
    observation = _object_schema(
        metadata="object",
        tools="array",
        tool_name="string",
        result=["object", "null"],
        error=["object", "null"],
    )
    state = _object_schema(
        episode_id=["string", "null"], step_count="integer", task=["string", "null"], done="boolean"
    )
    return {"action": action, "observation": observation, "state": state}


def _object_schema(**types: str | list[str]) -> Json:
    return {"type": "object", "properties": {name: {"type": kind} for name, kind in types.items()}}


def _openapi(get_paths: list[str], post_paths: list[str]) -> Json:
    operation = {"responses": {"200": {"description": "JSON"}}}
    paths = {path: {"get": operation} for path in get_paths}
    paths |= {path: {"post": operation} for path in post_paths}
    info = {"title": "OpenEnv Environment HTTP API", "version": "1.0.0"}
    return {"openapi": "3.1.0", "info": info, "paths": paths}
