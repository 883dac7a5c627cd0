"""A user's own program as the agent, in a fresh sandbox for each episode."""

import shlex
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcpyard.agent.command_files import CommandFiles
from mcpyard.agent.command_relay import RelaySettings
from mcpyard.agent.program_sandbox import ProgramSandbox, program_sandbox
from mcpyard.errors import InputError, Problem
from mcpyard.grants import Grants
from mcpyard.interfaces import AgentAnswer, Conversation, OpenEpisode, RunContext
from mcpyard.masking import Mask
from mcpyard.task import Task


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
        episode.offer_message_tool()
        async with program_sandbox(episode, self.grants, self._relay) as programs:
            yield CommandConversation(self._files, self.grants, programs)


class CommandConversation:
    """One run of the command. Its standard output is the reply, even if it is stopped."""

    def __init__(self, files: CommandFiles, grants: Grants, programs: ProgramSandbox) -> None:
        self._files = files
        self._grants = grants
        self._programs = programs
        self._sandbox = programs.sandbox

    async def reply(self, message: str) -> AgentAnswer:
        answer = await self._programs.run(
            self._files.argv,
            {"TASK_PROMPT": message},
            self._sandbox.users_folder,
            set_up_hint=self._mount_hint(),
        )
        await self._sandbox.stop()  # Nothing that it left running may make a call after this.
        return answer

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
