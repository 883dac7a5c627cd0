"""Serve tasks to OpenEnv's clients."""

import gc
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from mcpyard import asgi_server
from mcpyard.access import SECRET_VARIABLE, Access, is_loopback
from mcpyard.bridges.openenv.app import openenv_app
from mcpyard.bridges.openenv.limits import SessionLimits
from mcpyard.bridges.openenv.served_tasks import ServedTasks
from mcpyard.bridges.openenv.session import END_TURN
from mcpyard.bridges.openenv.sessions import SessionPool
from mcpyard.deadline import interrupt_slow_tools
from mcpyard.env_server.pages import use_utc
from mcpyard.env_server.task_models import checked_services
from mcpyard.errors import InputError, Mistake, Notify, Problem
from mcpyard.open_files import allow_many_open_files
from mcpyard.reports.run_recorder import RunRecorder
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.task import Task
from mcpyard.task_set import TaskSet

MAX_WEBSOCKET_BYTES = 64 * 2**20
"""uvicorn closes the WebSocket on a larger message. This is far above any task's `request_bytes`, so that
a message over that limit gets an error and leaves its episode alive."""


class OpenEnvServer(NamedTuple):
    """A running server."""

    url: str
    sessions: SessionPool


@asynccontextmanager
async def serving_openenv(
    tasks: Sequence[Task],
    sandbox: SandboxChoice,
    limits: SessionLimits,
    notify: Notify,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    access: Access | None = None,
    output: Path | None = None,
) -> AsyncIterator[OpenEnvServer]:
    """Check the tasks, and serve them all for as long as the context lasts. Save episodes to `output`."""
    access = access or _access_rules(host)
    notify_once = lru_cache(1024)(notify)  # Thousands of episodes may meet the same bug.

    checked = TaskSet.of(tasks).representatives
    checked_services(checked)
    async with await Runtime.without_agents(checked, sandbox, notify) as runtime:
        await runtime.prepare(checked)
        await _refuse_tools_named_end_turn(runtime, checked)

        recorder = None
        if output is not None:
            recorder = RunRecorder(output)
        sessions = SessionPool(runtime, ServedTasks(tasks), limits, notify_once, recorder)
        app = openenv_app(sessions, access)
        listener = asgi_server.listen(host, port)
        async with sessions.expiring(), asgi_server.serving(app, listener, **_uvicorn_settings(limits)):
            yield OpenEnvServer(asgi_server.url_of(listener), sessions)


def dedicate_process() -> None:
    """Set up the whole process for serving: its signals, time zone, open files and garbage collector."""
    interrupt_slow_tools()
    use_utc()
    gc.freeze()  # Or each full collection would walk every module again.
    allow_many_open_files()  # A session is a socket.


def _access_rules(host: str) -> Access:
    access = Access.listening_on(host, os.environ)
    if not is_loopback(host) and not access.secret:
        fix = f"Set {SECRET_VARIABLE}, and have clients send it as `Authorization: Bearer ...`."
        raise InputError(Problem(f"--host {host} would let other machines in.", fix))
    return access


async def _refuse_tools_named_end_turn(runtime: Runtime, tasks: Sequence[Task]) -> None:
    what = "its tool `end_turn` has the name of the one that ends an OpenEnv episode."
    mistake = Mistake(("environment",), what, "Rename it, or leave it out of `tools`.")

    problems: list[Problem] = []
    for task in tasks:
        deployment = await runtime.deployment(task)
        tools = deployment.catalog.tools if task.tools is None else task.tools
        if END_TURN["name"] in tools:
            problems += task.error([mistake]).problems
    if problems:
        raise InputError(*problems)


def _uvicorn_settings(limits: SessionLimits) -> dict[str, Any]:
    return {
        "ws": "websockets-sansio",
        "ws_max_size": MAX_WEBSOCKET_BYTES,
        "ws_per_message_deflate": False,  # It would cost each session more memory than its episode.
        # A client that has vanished loses its session within twice the idle time.
        "ws_ping_interval": limits.idle_seconds,
        "ws_ping_timeout": limits.idle_seconds,
        "timeout_keep_alive": 60,
        "backlog": 4096,
    }
