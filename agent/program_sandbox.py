"""A fresh sandbox in which someone else's program acts as one episode's agent."""

import asyncio
import json
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from mcpyard.agent.command_relay import RelaySettings
from mcpyard.agent.service_delay import ServiceDelay
from mcpyard.clock import awake_timeout
from mcpyard.errors import PermanentError, YardError
from mcpyard.grants import Grants
from mcpyard.interfaces import AgentAnswer, OpenEpisode
from mcpyard.sandboxing import Process, Sandbox, SandboxGone
from mcpyard.waiting import race

MAX_REPLY_BYTES = 2**20
MAX_SLOWDOWN = 100
"""Waits for a CPU are refunded up to this multiple of the time limit, since the agent could fake them."""
SANDBOX_ANSWER_SECONDS = 10.0
CONFIG_FILE = "mcpyard-mcp.json"  # A mount may be copied beside it, and hold an mcp.json.

EXIT_SERVICE_DOWN = 75
"""The exit status with which an agent says that its model's service is down. It is EX_TEMPFAIL."""


class ProgramSandbox:
    """Runs programs that can reach the episode, and decides whose fault their failures are."""

    def __init__(self, sandbox: Sandbox, episode: OpenEpisode) -> None:
        self.sandbox = sandbox
        self.went_wrong = False
        self.env: dict[str, str] = {}
        """The variables that lead to the episode, and to any relay."""
        self._episode = episode
        self._supervise: Callable[[Awaitable[AgentAnswer], float], Awaitable[AgentAnswer]] = episode.supervise
        self._output = bytearray()
        self._exit_status: int | None = None
        self._has_stopped_answering = False
        self._delay = ServiceDelay(self._is_held_up)

    async def connect(self, relay: RelaySettings | None) -> None:
        """Offer the episode, and any relay to a model, inside the sandbox."""
        try:
            url = await self._episode.url_in(self.sandbox)
            config = {"mcpServers": {"mcpyard": {"type": "http", "url": url}}}
            await self.sandbox.put({CONFIG_FILE: json.dumps(config).encode()})
            await self.sandbox.cpu_wait()  # This starts the measuring.
        except OSError as error:
            raise YardError(f"The agent's sandbox failed before the agent started: {error}") from error
        self.env = {"MCP_URL": url, "MCP_CONFIG": f"{self.sandbox.folder}/{CONFIG_FILE}"}
        self._episode.clock.excuse(self._cpu_wait)
        if relay is not None:
            self.env |= relay.address.variables(url)
            self._supervise = (await relay.open(self._episode)).supervise

    async def run(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str | None = None, *, set_up_hint: str = ""
    ) -> AgentAnswer:
        """Run a program on the agent's time. Its standard output is the answer, even if it is stopped.

        Unless it exits with 0, the sandbox is stopped. The hint is for a crash before the first call.
        """
        self._output = bytearray()
        with self._delay.measuring():
            running = self._run(argv, self.env | dict(env), cwd)
            answer = await self._supervise(running, self._episode.time_limit)
        self.went_wrong = answer.ending != "replied"
        if self.went_wrong:
            await self.sandbox.stop()
        if answer.ending == "timed_out" and self._has_stopped_answering:
            self._raise_if_lost()
        if answer.ending == "crashed":
            # Supervised, so that an agent whose call killed the environment can't ask for another try.
            await self._episode.supervise(self._blame_agent(answer, set_up_hint))
            answer = replace(answer, detail=f"{answer.detail} {self.sandbox.last_words}".strip())
        text = self._output[:MAX_REPLY_BYTES].decode(errors="replace").strip()
        return replace(answer, text=text, was_held_up=self._delay.is_long)

    def _is_held_up(self) -> bool:
        if self._episode.clock.used >= self._episode.time_limit:  # A wait can no longer harm the agent.
            return False
        return self.sandbox.is_held_up() or self._episode.run.sandboxes.is_environment_held_up()

    async def _cpu_wait(self) -> float:
        """Return the sandbox's wait for a CPU, or 0 if it doesn't answer."""
        try:
            async with awake_timeout(SANDBOX_ANSWER_SECONDS, self.sandbox.is_held_up):
                waited = await self.sandbox.cpu_wait()
        except OSError:  # That includes `TimeoutError`.
            self._has_stopped_answering = True
            return 0.0
        return min(waited, MAX_SLOWDOWN * self._episode.time_limit)

    async def _blame_agent(self, crash: AgentAnswer, set_up_hint: str) -> AgentAnswer:
        """Return a crash that is the agent's fault. Raise `YardError` for any other."""
        self._raise_if_lost()
        if self._episode.model_log.service_refusal:  # The relay has found that the service works.
            return crash
        # Some programs complain on standard output.
        last_words = self.sandbox.last_words or self._output[-1000:].decode(errors="replace").strip()
        if self._exit_status == EXIT_SERVICE_DOWN:
            raise YardError(f"The agent says that its service is down. {crash.detail}\n{last_words}".strip())
        if not self._episode.calls:
            what = f"{crash.detail} It had made no tool call, so this is taken for a mistake in its set-up."
            raise PermanentError(f"{what}\n{last_words}{set_up_hint}".strip())
        return crash

    def _raise_if_lost(self) -> None:
        """Raise `YardError` if the provider has lost the sandbox, so that the episode gets no score."""
        if not self.sandbox.fault:
            return
        message = f"The agent's sandbox was lost. {self.sandbox.fault}"
        if not self.sandbox.is_blame_unclear:
            raise YardError(message)
        if self._has_stopped_answering:  # Otherwise the agent had ended before the trouble began.
            raise PermanentError(f"{message} The agent may have caused that, so it gets no second try.")

    async def _run(self, argv: Sequence[str], env: dict[str, str], cwd: str | None) -> AgentAnswer:
        try:
            return await self._follow(await self._spawn(argv, env, cwd))
        except OSError:
            self._has_stopped_answering = True
            # If this were always an error, an agent could void a lost episode by killing its sandbox.
            return AgentAnswer("", "crashed", "The agent's sandbox died under it.")

    async def _spawn(self, argv: Sequence[str], env: dict[str, str], cwd: str | None) -> Process:
        try:
            return await self.sandbox.spawn(argv, env, cwd=cwd, stdin=False)
        except SandboxGone:
            raise
        except OSError as error:
            fix = "Check its path, and grant what it needs with --mount."
            raise PermanentError(f"The agent command can't start: {error}. {fix}") from error

    async def _follow(self, process: Process) -> AgentAnswer:
        """Read the program's output until it exits or writes too much."""
        reading = asyncio.create_task(self._read_output(process))
        try:
            status = await race(self._wait_for_exit(process, reading), self.sandbox.flooded.wait())
        finally:
            reading.cancel()
        if self.sandbox.flooded.is_set():
            return AgentAnswer("", "flooded", "The agent was stopped for writing too much output.")
        self._exit_status = status
        if status != 0:
            return AgentAnswer("", "crashed", self._describe_exit(status))
        return AgentAnswer()

    async def _read_output(self, process: Process) -> None:
        while data := await process.channel.reader.read(2**16):
            self._output += data
            if len(self._output) > MAX_REPLY_BYTES:
                self.sandbox.flooded.set()
                return

    async def _wait_for_exit(self, process: Process, reading: asyncio.Task[None]) -> int:
        status = await self.sandbox.wait(process)
        await reading
        return status

    def _describe_exit(self, status: int) -> str:
        if status > 0:
            return f"The agent exited with status {status}."
        description = f"The agent was killed by signal {-status}."
        memory = self.sandbox.facts.get("limits", {}).get("memory_mb")
        if status == -signal.SIGKILL and memory:
            description += f" That is what happens past its {memory} MiB of memory."
        return description


@asynccontextmanager
async def program_sandbox(
    episode: OpenEpisode, grants: Grants, relay: RelaySettings | None
) -> AsyncIterator[ProgramSandbox]:
    """Start a sandbox, and connect it to an episode. It is kept for diagnosis if its program went wrong."""
    await episode.spare_public_texts(grants.env.values())
    sandbox = await episode.run.sandboxes.start("agent", grants)
    episode.record_agent_sandbox(sandbox)
    programs = ProgramSandbox(sandbox, episode)
    try:
        await programs.connect(relay)
        yield programs
    finally:
        await episode.run.sandboxes.release(sandbox, keep=programs.went_wrong)
