"""The runner's side of our agents' program, which stays in one sandbox for the whole run."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from mcpyard.agent.messages import MessageStream
from mcpyard.clock import awake_timeout
from mcpyard.errors import YardError
from mcpyard.interfaces import OpenEpisode, RunContext
from mcpyard.sandboxing import START_SECONDS, Process, Sandbox

_MODULE = "mcpyard.agent.worker"
_SOCKET = "agent.sock"


class AgentWorker:
    """A started `mcpyard.agent.worker`."""

    def __init__(self, sandbox: Sandbox, process: Process, gateway_port: int) -> None:
        self.sandbox = sandbox
        self.lost = process.channel.ended
        self._gateway_port = gateway_port
        self._idle: list[MessageStream] = []

    def url(self, episode: OpenEpisode) -> str:
        """Return an episode's address, as the sandbox sees it."""
        return f"http://127.0.0.1:{self._gateway_port}{episode.path}"

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[MessageStream]:
        """Lend a connection to one episode. Leaving stops the agent, and a broken connection is our fault."""
        try:
            messages = await self._take()
            try:
                yield messages
            finally:
                self._give_back(messages)
        except OSError as error:
            raise YardError(f"The agent's server failed. {self.sandbox.last_words}".strip()) from error

    async def _take(self) -> MessageStream:
        if self._idle:
            return self._idle.pop()
        return MessageStream(await self.sandbox.dial(_SOCKET))

    def _give_back(self, messages: MessageStream) -> None:
        if messages.is_reusable:
            self._idle.append(messages)
        else:
            messages.close()


async def agent_worker(run: RunContext) -> AgentWorker:
    """Return the run's worker, starting it if need be."""
    return await run.shared(_MODULE, partial(_start, run))


async def _start(run: RunContext) -> AgentWorker:
    sandbox = await run.sandboxes.start("scripted-agent")
    with suppress(OSError):
        process = await sandbox.spawn([sandbox.python, "-m", _MODULE, _SOCKET])
        port = await sandbox.listen(run.serve_gateway)
        async with awake_timeout(START_SECONDS, sandbox.is_held_up):
            is_ready = await process.channel.reader.readline()
        if is_ready:
            return AgentWorker(sandbox, process, port)
    await run.sandboxes.release(sandbox, keep=True)
    raise YardError(f"The agent's server did not start. {sandbox.last_words}")
