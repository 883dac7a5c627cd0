"""Calls that run as tasks: part of 2025-11-25, and an extension since."""

import time
from collections.abc import Iterator
from itertools import pairwise

from mcpyard import jsonrpc
from mcpyard.interop.observation import Observation
from mcpyard.interop.responder import Responder
from mcpyard.interop.revisions import LAST_LEGACY, MODERN
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.steps import LIST, CallStep
from mcpyard.jsonrpc import Json

_EXTENSION = "io.modelcontextprotocol/tasks"
_TASK_ID = "task-1"
_POLL_MS = 400
_CLOCK_TOLERANCE_MS = 20
_POLLS_UNTIL_DONE = 3
_CREATED = "2026-01-01T00:00:00Z"


def _task(responder: Responder, status: str) -> Json:
    """Return the task in the form of the request's revision."""
    task = {"taskId": _TASK_ID, "status": status, "createdAt": _CREATED, "lastUpdatedAt": _CREATED}
    if responder.is_modern:
        return task | {"ttlMs": 600_000, "pollIntervalMs": _POLL_MS}
    return task | {"ttl": 600_000, "pollInterval": _POLL_MS}


async def _start_task(responder: Responder) -> None:
    """Apply the write, and answer with a task that holds its result back."""
    if not responder.is_modern and "task" not in responder.params:
        responder.state.notes["called_plainly"] = True
        await responder.send_error(jsonrpc.METHOD_NOT_FOUND, "This tool runs only as a task.")
        return

    responder.state.notes["result"] = await responder.run_tool()
    task = _task(responder, "working")
    if responder.is_modern:
        await responder.send_result({"resultType": "task", **task})
    else:
        await responder.send_result({"task": task})


async def _refuse_unknown_task(responder: Responder) -> bool:
    """Refuse a request that names no task of ours, and return whether it was refused."""
    if responder.params.get("taskId") == _TASK_ID and "result" in responder.state.notes:
        return False
    await responder.send_error(jsonrpc.INVALID_PARAMS, "There is no such task.")
    return True


async def _get_task(responder: Responder) -> None:
    if await _refuse_unknown_task(responder):
        return
    notes = responder.state.notes
    polls = notes.setdefault("polls", [])
    polls.append(time.monotonic())

    if len(polls) < _POLLS_UNTIL_DONE:
        await responder.send_result(_task(responder, "working"))
    elif responder.is_modern:
        result = {"resultType": "complete", **notes["result"]}
        await responder.send_result(_task(responder, "completed") | {"result": result})
    else:
        await responder.send_result(_task(responder, "completed"))


async def _get_result(responder: Responder) -> None:
    if await _refuse_unknown_task(responder):
        return
    meta = {"io.modelcontextprotocol/related-task": {"taskId": _TASK_ID}}
    await responder.send_result(responder.state.notes["result"] | {"_meta": meta})


def _check_called_as_task(observed: Observation) -> Iterator[str]:
    if "called_plainly" in observed.server.notes:
        yield "Expected the call to ask for a task, as the tool requires, and it didn't."


def _skip_if_never_polled(observed: Observation) -> str | None:
    if len(observed.server.notes.get("polls", [])) < 2:
        return "The client waits for the result without polling, as it may."
    return None


def _check_poll_interval(observed: Observation) -> Iterator[str]:
    polls = observed.server.notes.get("polls", [])[:_POLLS_UNTIL_DONE]
    for earlier, later in pairwise(polls):
        waited = round(1000 * (later - earlier))
        if waited < _POLL_MS - _CLOCK_TOLERANCE_MS:
            yield f"Expected the client to wait {_POLL_MS} ms between polls, and it waited {waited} ms."
            return


_LEGACY_SERVER = ServerConfig(capabilities={"tasks": {"requests": {"tools": {"call": {}}}}})
_LEGACY_METHODS = {"tasks/get": _get_task, "tasks/result": _get_result}
_LEGACY_CALL = CallStep(
    more_listing={"execution": {"taskSupport": "required"}}, options={"task": True}, handler=_start_task
)

SCENARIOS = [
    Scenario(
        "task-required",
        "must",
        "A tool runs only as a task, and the client fetches its result",
        sections.TASK_SUPPORT,
        [LIST, _LEGACY_CALL],
        _LEGACY_SERVER,
        methods=_LEGACY_METHODS,
        since=LAST_LEGACY,
        until=LAST_LEGACY,
        features=["tasks"],
        check=_check_called_as_task,
    ),
    Scenario(
        "task-polling",
        "should",
        "The client polls a task no faster than it is asked to",
        sections.TASK_POLLING,
        [LIST, _LEGACY_CALL],
        _LEGACY_SERVER,
        methods=_LEGACY_METHODS,
        since=LAST_LEGACY,
        until=LAST_LEGACY,
        features=["tasks"],
        requires="task-required",
        for_proxies=False,
        skip_reason=_skip_if_never_polled,
        check=_check_poll_interval,
    ),
    Scenario(
        "task-extension",
        "robustness",
        "The server answers a call with a task, and the client polls until it has the result",
        steps=[LIST, CallStep(handler=_start_task)],
        server=ServerConfig(capabilities={"extensions": {_EXTENSION: {}}}),
        methods={"tasks/get": _get_task},
        since=MODERN,
        capability=_EXTENSION,
        for_proxies=False,
    ),
]
