"""Runs one ordinary episode beside Harbor's agent. Only the gateway's port leads in.

Harbor's collect hook ends the episode by making a file here, and takes the result to its verifier.
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from mcpyard.access import LOOPBACK
from mcpyard.agent.nop import Act, Turn
from mcpyard.files import write_json
from mcpyard.gateway.route import Route
from mcpyard.runner.episode import run_episode
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.process import Processes
from mcpyard.task import Task
from mcpyard.task_files import load_task

SERVICE, PORT = "mcpyard", 8000
READY, STOP, RESULT = (Path(f"/tmp/mcpyard-{name}") for name in ("ready", "stop", "result.json"))
REPLY = Path("/reply/reply.txt")
"""On a volume that the agent writes to."""
MAX_REPLY_BYTES = 2**20


class HarborAgent:
    name = "harbor"
    trusted, timed = True, False

    async def prepare(self, runtime: Runtime) -> None:
        pass

    @asynccontextmanager
    async def started(self, runtime: Runtime, task: Task, route: Route, turn: Turn) -> AsyncIterator[Act]:
        async def act() -> None:
            READY.touch(exist_ok=False)  # A container that has restarted must not serve a fresh state.
            while not STOP.exists():
                await asyncio.sleep(0.1)
            turn.ending, turn.reply = "stopped", read_reply(REPLY)

        runtime.gateway.access = replace(runtime.gateway.access, hosts=(*LOOPBACK, SERVICE))
        server = await asyncio.start_server(partial(runtime.gateway.serve, only=route), "0.0.0.0", PORT)
        try:
            with runtime.gateway.also_at("/mcp", route):
                yield act
        finally:
            server.close()


def read_reply(path: Path) -> str:
    """The agent chose what this is. A link could lead to the task's own file, and a pipe could block."""
    with suppress(OSError), os.fdopen(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return (file.read(MAX_REPLY_BYTES) or b"").decode(errors="replace").strip()
    return ""


async def _run(task: Task) -> None:
    async with Runtime([task], Processes()) as runtime:
        await runtime.check_tasks()
        write_json(RESULT, result := await run_episode(runtime, task, HarborAgent()))
    if not READY.exists():
        sys.exit("\n".join(result.reasons))
    await asyncio.Event().wait()  # Harbor collects the result from a running container.


if __name__ == "__main__":
    asyncio.run(_run(load_task(sys.argv[1])))
