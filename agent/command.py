"""A user's own program as the agent, in a fresh sandbox for each episode."""

import asyncio
import json
import shlex
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mcpyard.agent.command_files import CommandFiles
from mcpyard.agent.command_relay import RelaySettings
from mcpyard.clock import AgentClock
from mcpyard.errors import InputError, PermanentError, Problem, YardError
from mcpyard.grants import Grants
from mcpyard.interfaces import AgentAnswer, Conversation, OpenEpisode, RunContext
from mcpyard.masking import Mask
from mcpyard.sandboxing import Process, Sandbox, SandboxGone
from mcpyard.task import Task
from mcpyard.waiting import race

MAX_REPLY_BYTES = 2**20
MAX_SLOWDOWN = 100
"""How many times its limit an agent may wait for a CPU. The measure comes from inside, so it has a cap."""
SANDBOX_ANSWER_SECONDS = 10.0

EXIT_SERVICE_DOWN = 75
"""The exit status with which an agent says that its model's service is down. It is EX_TEMPFAIL."""


@dataclass(frozen=True)
class CommandOptions:
    """What the command's sandbox is granted, as the user wrote it."""

    mounts: Sequence[Path] = ()
    hosts: Sequence[str] = ()
    variables: Sequence[str] = ()
    image: str | None = None
    settings: Sequence[str] = ()
    relay: str | None = None
    """The provider whose models the command may ask through the relay."""
    max_tokens: int | None = None


class CommandAgent:
    """Runs a command that gets MCP_URL and TASK_PROMPT, and prints its reply."""

    trusted = False
    one_at_a_time = False

    def __init__(self, command: str, options: CommandOptions | None = None) -> None:
        self._command = command
        self._options = options = options or CommandOptions()
        self._files = CommandFiles.of(_split(command), has_image=options.image is not None)
        mounts = [*options.mounts, *self._files.mounts]
        self.grants = Grants.named(mounts, options.hosts, options.variables, options.image, options.settings)
        self._relay: RelaySettings | None = None
        if options.relay is not None:
            self._relay = RelaySettings.for_command(options.relay, options.max_tokens, self.grants)
        self._mask = Mask(self.grants.env)
        self.name = self._mask(f"cmd:{command}")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the user's words, so that a Ray node uses its own files and variables."""
        return CommandAgent, (self._command, self._options)

    def identity(self) -> dict[str, Any]:
        identity = {**self.grants.record(), "image": self.grants.image, **self._files.system_hashes()}
        if self._relay is not None:
            identity |= self._relay.identity()
        return self._mask(identity)

    async def prepare(self, run: RunContext, tasks: Sequence[Task]) -> None:
        if self._relay is not None:
            await self._relay.prepare(run)

    @asynccontextmanager
    async def start(self, episode: OpenEpisode) -> AsyncIterator[Conversation]:
        await episode.spare_public_texts(self.grants.env.values())
        sandbox = await episode.run.sandboxes.start("agent", self.grants)
        episode.record_agent_sandbox(sandbox)
        conversation = CommandConversation(self._files, self.grants, sandbox, episode)
        try:
            await conversation.connect(self._relay)
            yield conversation
        finally:
            await episode.run.sandboxes.release(sandbox, keep=conversation.went_wrong)


class CommandConversation:
    """One run of the command. Its standard output is the reply, even if it is stopped."""

    def __init__(self, files: CommandFiles, grants: Grants, sandbox: Sandbox, episode: OpenEpisode) -> None:
        self.went_wrong = False
        self._files = files
        self._grants = grants
        self._sandbox = sandbox
        self._episode = episode
        self._supervise: Callable[[Awaitable[AgentAnswer], float], Awaitable[AgentAnswer]] = episode.supervise
        self._env: dict[str, str] = {}
        self._output = bytearray()
        self._exit_status: int | None = None

    async def connect(self, relay: RelaySettings | None) -> None:
        """Offer the episode, and any relay to a model, inside the sandbox."""
        try:
            url = await self._episode.url_in(self._sandbox)
            config = {"mcpServers": {"mcpyard": {"type": "http", "url": url}}}
            await self._sandbox.put({"mcp.json": json.dumps(config).encode()})
            await self._sandbox.cpu_wait()  # This starts the measuring.
        except OSError as error:
            raise YardError(f"The agent's sandbox failed before the agent started: {error}") from error
        self._env = {"MCP_URL": url, "MCP_CONFIG": f"{self._sandbox.folder}/mcp.json"}
        self._episode.clock.excuse(self._cpu_wait)
        if relay is not None:
            self._env |= relay.address.variables(url)
            self._supervise = (await relay.open(self._episode)).supervise

    async def reply(self, message: str) -> AgentAnswer:
        answer = await self._supervise(self._run(message), self._episode.time_limit)
        await self._sandbox.stop()  # Nothing that it left running may make a call after this.
        self.went_wrong = answer.ending != "replied"
        if answer.ending == "crashed":
            self._raise_unless_agents_fault(answer)
            answer = replace(answer, detail=f"{answer.detail} {self._sandbox.last_words}".strip())
        return replace(answer, text=self._output[:MAX_REPLY_BYTES].decode(errors="replace").strip())

    async def _cpu_wait(self) -> float:
        """Return the sandbox's wait for a CPU, or 0 if the agent has stopped it from answering."""

        async def give_up() -> float:
            await AgentClock().run_out(SANDBOX_ANSWER_SECONDS)
            return 0.0

        try:
            waited = await race(self._sandbox.cpu_wait(), give_up())
        except OSError:
            return 0.0
        return min(waited, MAX_SLOWDOWN * self._episode.time_limit)

    def _raise_unless_agents_fault(self, crash: AgentAnswer) -> None:
        """Raise `YardError` for a crash that says nothing about how good the agent is."""
        if self._sandbox.fault:
            raise YardError(f"The agent's sandbox was lost. {self._sandbox.fault}")
        if self._episode.model_log.service_refusal:  # The relay has found that the service works.
            return
        # Some programs complain on standard output.
        last_words = self._sandbox.last_words or self._output[-1000:].decode(errors="replace").strip()
        if self._exit_status == EXIT_SERVICE_DOWN:
            raise YardError(f"The agent says that its service is down. {crash.detail}\n{last_words}".strip())
        if not self._episode.calls:
            what = f"{crash.detail} It had made no tool call, so this is taken for a mistake in its set-up."
            raise PermanentError(f"{what}\n{last_words}{self._mount_hint()}".strip())

    async def _run(self, message: str) -> AgentAnswer:
        try:
            return await self._follow(await self._spawn(message))
        except OSError:
            # Unless the provider knows better, this is the agent's doing, or it could void a lost episode.
            return AgentAnswer("", "crashed", "The agent's sandbox died under it.")

    async def _spawn(self, message: str) -> Process:
        env = self._env | {"TASK_PROMPT": message}
        try:
            return await self._sandbox.spawn(
                self._files.argv, env, cwd=self._sandbox.users_folder, stdin=False
            )
        except SandboxGone:
            raise
        except OSError as error:
            fix = "Check its path, and grant what it needs with --mount."
            raise PermanentError(f"The agent command can't start: {error}. {fix}") from error

    async def _follow(self, process: Process) -> AgentAnswer:
        """Read the program's output until it exits or writes too much."""
        reading = asyncio.create_task(self._read_output(process))
        try:
            status = await race(self._wait_for_exit(process, reading), self._sandbox.flooded.wait())
        finally:
            reading.cancel()
        if self._sandbox.flooded.is_set():
            return AgentAnswer("", "flooded", "The agent was stopped for writing too much output.")
        self._exit_status = status
        if status != 0:
            return AgentAnswer("", "crashed", self._describe_exit(status))
        return AgentAnswer()

    async def _read_output(self, process: Process) -> None:
        while data := await process.channel.reader.read(2**16):
            self._output += data
            if len(self._output) > MAX_REPLY_BYTES:
                self._sandbox.flooded.set()
                return

    async def _wait_for_exit(self, process: Process, reading: asyncio.Task[None]) -> int:
        status = await self._sandbox.wait(process)
        # The rest of a long reply comes in bulk. A daemon may hold the output open, so a trickle ends it.
        for _ in range(10):
            size = len(self._output)
            await asyncio.wait([reading], timeout=1)
            if len(self._output) - size < 4096:
                break
        return status

    def _describe_exit(self, status: int) -> str:
        if status > 0:
            return f"The agent exited with status {status}."
        description = f"The agent was killed by signal {-status}."
        memory = self._sandbox.facts.get("limits", {}).get("memory_mb")
        if status == -signal.SIGKILL and memory:
            description += f" That is what happens past its {memory} MiB of memory."
        return description

    def _mount_hint(self) -> str:
        """Return advice for an agent that died before its first call, and may have lacked its own files."""
        if not self._sandbox.isolated:
            return ""
        for name in self._files.left_out:
            if not any(Path(name).resolve().is_relative_to(mount) for mount in self._grants.mounts):
                return f" If it needs {name}, grant that with --mount."
        return ""


def _split(command: str) -> list[str]:
    try:
        argv = shlex.split(command)
    except ValueError as error:
        problem = Problem(f"--agent-cmd can't be split into words: {error}.", "Check its quotes.")
        raise InputError(problem) from None
    if not argv:
        raise InputError(Problem("--agent-cmd is empty.", "Give the program to run."))
    return argv
