"""A harness as the agent: one sandbox for each episode, and one run of its program for each turn."""

import shlex
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mcpyard.agent.command import CommandOptions
from mcpyard.agent.command_relay import RelaySettings
from mcpyard.agent.harnesses.harness import Harness, HarnessLaunch, HarnessTurn
from mcpyard.agent.program_sandbox import ProgramSandbox, program_sandbox
from mcpyard.agent.tool_client import tool_client
from mcpyard.calls import IMPATIENT_HEADER
from mcpyard.clock import awake_timeout
from mcpyard.errors import InputError, PermanentError, Problem, YardError
from mcpyard.gateway.relay.transcript import is_harness_name_for
from mcpyard.grants import Grants
from mcpyard.interfaces import AgentAnswer, Conversation, OpenEpisode, RunContext
from mcpyard.masking import Mask
from mcpyard.sandboxing import START_SECONDS, Sandbox
from mcpyard.task import Task

_MESSAGE_FILE = "message.txt"
# As an argument, a message could be taken for an option, or be too long.
_WITH_MESSAGE_AS_INPUT = ["/bin/sh", "-c", f'exec "$@" < {_MESSAGE_FILE}', "sh"]


class HarnessAgent:
    """The user's installed copy of a harness, on a model that it reaches through the relay."""

    trusted = False
    one_at_a_time = False

    def __init__(self, name: str, harness: Harness, model: str, options: CommandOptions) -> None:
        self.name = f"{name}:{model}"
        self._arguments = (name, harness, model, options)
        self._harness = harness
        self._model = model
        files = harness.files(_installed_program(name, harness))
        self._program = str(files[0])
        mounts = [*options.mounts, *files]
        self.grants = Grants.named(mounts, options.hosts, options.variables, options.image, options.settings)
        self._relay = RelaySettings.for_command(harness.provider, options.max_tokens, self.grants)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the user's words, so that a Ray node uses its own files and variables."""
        return HarnessAgent, self._arguments

    def identity(self) -> dict[str, Any]:
        identity = {**self.grants.record(), "image": self.grants.image, **self._relay.identity()}
        return Mask(self.grants.env)(identity)

    async def prepare(self, run: RunContext, tasks: Sequence[Task]) -> None:
        await self._relay.prepare(run)

    @asynccontextmanager
    async def start(self, episode: OpenEpisode) -> AsyncIterator[Conversation]:
        async with tool_client(await episode.url()) as client:
            listing = client.listing
        async with program_sandbox(episode, self.grants, self._relay) as programs:
            version = await _output_of(programs.sandbox, [self._program, "--version"])
            episode.model_log.harness_version = version.partition("\n")[0][:200]
            first_turn = await self._first_turn(programs, listing.instructions or "")
            tools = [tool["name"] for tool in listing.tools]
            yield HarnessConversation(self._harness, self._program, programs, episode, first_turn, tools)

    async def _first_turn(self, programs: ProgramSandbox, instructions: str) -> HarnessTurn:
        inquiry_output = ""
        if self._harness.inquiry:
            inquiry_output = await _output_of(programs.sandbox, [self._program, *self._harness.inquiry])
        return HarnessTurn(
            model=self._model,
            is_first=True,
            instructions=instructions,
            mcp_url=programs.env["MCP_URL"],
            mcp_headers={IMPATIENT_HEADER: "1"},
            base_url=programs.env[self._relay.address.provider.url_variable],
            home=programs.sandbox.folder,
            inquiry_output=inquiry_output,
        )


@dataclass
class HarnessConversation:
    """Starts the harness for each message. The harness keeps the history in its home folder."""

    harness: Harness
    program: str
    programs: ProgramSandbox
    episode: OpenEpisode
    turn: HarnessTurn
    tools: list[str]
    """The names of the episode's tools at its start."""

    async def reply(self, message: str) -> AgentAnswer:
        launch = self.harness.launch(self.turn)
        self.turn = replace(self.turn, is_first=False)
        await self._write_files(launch, message)

        argv = [*_WITH_MESSAGE_AS_INPUT, self.program, *launch.arguments]
        answer = await self.programs.run(argv, launch.env)
        if not self._got_its_tools():
            self.programs.went_wrong = True
            what = f"`{self.harness.program}` never got its tools: it offered none of them to its model."
            raise YardError(f"{what}\n{self.programs.sandbox.last_words}".strip())
        if answer.ending == "replied":
            return answer
        # What it printed is then a complaint, which must not be graded as its reply.
        return replace(answer, text="", detail=f"{answer.detail} {answer.text:.500}".strip())

    def _got_its_tools(self) -> bool:
        """Return whether the harness has called one of the episode's tools, or named one to its model."""
        if self.episode.calls or not self.tools:
            return True
        offered = list(_names_in(self.episode.model_log.tools))
        return any(is_harness_name_for(name, tool) for name in offered for tool in self.tools)

    async def _write_files(self, launch: HarnessLaunch, message: str) -> None:
        texts = {**launch.files, _MESSAGE_FILE: self.harness.standard_input(message)}
        try:
            await self.programs.sandbox.put(
                {name: text.encode(errors="replace") for name, text in texts.items()}
            )
        except OSError as error:
            raise YardError(f"The agent's sandbox failed before a turn: {error}") from error


def _installed_program(name: str, harness: Harness) -> Path:
    found = shutil.which(harness.program)
    if found is None:
        what = f"--agent {name} needs the program `{harness.program}`, which is not on PATH."
        raise InputError(Problem(what, "Install it, or add its folder to PATH."))
    return Path(found).resolve()


def _names_in(definitions: list[dict[str, Any]]) -> Iterator[str]:
    """Yield the name of each function that a model was offered, also inside a namespace."""
    for definition in definitions:
        match definition:
            case {"function": {"name": str(name)}}:
                yield name
            case {"tools": list(members)}:
                yield from _names_in(members)
            case {"name": str(name)}:
                yield name


async def _output_of(sandbox: Sandbox, argv: list[str]) -> str:
    """Run a program before the agent's time starts, and return what it prints."""
    command = shlex.join(argv)
    fix = "Update the program. If it is a version manager's shim, put the native one first on PATH."
    try:
        async with awake_timeout(START_SECONDS, sandbox.is_held_up):
            process = await sandbox.spawn(argv, stdin=False)
            output = await process.channel.reader.read()
            status = await sandbox.wait(process)
    except (ConnectionError, TimeoutError) as error:
        raise YardError(f"The agent's sandbox failed before the agent started: {error!r}") from error
    except OSError as error:
        raise PermanentError(f"{command} can't start in its sandbox: {error}. {fix}") from error
    if status != 0:
        await sandbox.stop()  # Its log is complete only then.
        raise PermanentError(f"{command} fails in its sandbox. {fix}\n{sandbox.last_words}".strip())
    return output.decode(errors="replace").strip()
