"""Runs one ordinary episode beside Harbor's agent. Only the gateway's port leads in.

Harbor's collect hook ends the episode by making a file here, and takes the result to its verifier.
"""

import asyncio
import os
import sys
from pathlib import Path

from mcpyard.access import LOOPBACK
from mcpyard.errors import YardError
from mcpyard.files import write_json
from mcpyard.gateway.server import Gateway
from mcpyard.interfaces import AgentAnswer
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers
from mcpyard.task import Task
from mcpyard.task_files import load_task
from mcpyard.waiting import race

SERVICE = "mcpyard"
"""The sidecar's name in Docker Compose, and so its host name."""
PORT = 8000
READY = Path("/tmp/mcpyard-ready")
STOP = Path("/tmp/mcpyard-stop")
RESULT = Path("/tmp/mcpyard-result.json")
REPLY = Path("/reply/reply.txt")
"""It is on a volume that the agent writes to."""
MAX_REPLY_BYTES = 2**20


async def serve_episode(task: Task, host: str, port: int) -> Result:
    """Offer one episode at /mcp until the file `STOP` appears, and return its result."""
    gateway = Gateway(hosts=(*LOOPBACK, SERVICE))
    async with Runtime(Providers.plain_processes(), gateway=gateway) as runtime:
        await runtime.prepare([task])
        episode = runtime.episode(task, agent_name="harbor")
        try:
            async with episode, gateway.listening(port, host):
                with gateway.also_at("/mcp", episode.route):
                    episode.offer_message_tool()
                    READY.touch()
                    episode.record(task.full_prompt, await race(_until_stopped(), episode.until_over()))
                return await episode.finish()
        except YardError as error:
            return episode.error_result(error)


async def _until_stopped() -> AgentAnswer:
    while not STOP.exists():
        await asyncio.sleep(0.1)
    return AgentAnswer(read_reply(REPLY), "stopped")


def read_reply(path: Path) -> str:
    """Return the start of a plain file, and nothing for any other kind.

    The agent chose what is there. A link could lead to the task's own file, and a pipe could block.
    """
    try:
        with open(path, "rb", opener=_open_without_following) as file:
            content = file.read(MAX_REPLY_BYTES) or b""
    except OSError:
        return ""
    return content.decode(errors="replace").strip()


def _open_without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


async def main(task_file: str) -> None:
    if READY.exists():  # A container that has restarted must not serve a fresh state.
        sys.exit("This container has run before, and its episode's state is lost.")

    result = await serve_episode(load_task(task_file), "0.0.0.0", PORT)
    write_json(RESULT, result)
    if not READY.exists():  # The episode never opened, so Harbor's health check must fail.
        sys.exit("\n".join(result.reasons))
    await asyncio.Event().wait()  # Harbor collects the result from a running container.


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
