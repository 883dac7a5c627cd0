"""What agents and environments may do with sandboxes. `mcpyard.runner.sandboxes` implements it."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from mcpyard.errors import PermanentError
from mcpyard.grants import NO_GRANTS, Grants
from mcpyard.masking import Mask
from mcpyard.streams import ConnectionHandler, Stream, Writer

START_SECONDS = 60.0
"""How long a sandbox, or one of our programs in it, may take to start."""
DEFAULT_MAX_LINE = 2**16

Role = Literal["environment", "scripted-agent", "agent", "server"]
"""The first two run our code. An `agent` is the user's, and a `server` is someone else's MCP server."""


class SandboxGone(ConnectionError):
    """The sandbox doesn't answer. Whose fault that is depends on who was inside."""


class Pipe(Writer, Protocol):
    """A program's standard input and output. Closing it kills the program."""

    reader: asyncio.StreamReader
    ended: asyncio.Event


@dataclass(frozen=True)
class Process:
    """A program that runs in a sandbox."""

    channel: Pipe
    pid: int


@dataclass(frozen=True)
class ImageDefaults:
    """How an image starts when nobody says otherwise."""

    command: tuple[str, ...]
    """Its entry point and arguments. It is empty if the image has none."""
    working_folder: str | None


class Sandbox(Protocol):
    """A started sandbox. Its methods raise `OSError` when they fail."""

    folder: str
    """The scratch folder inside, where programs start."""
    isolated: bool
    is_metered: bool
    """Whether each message to it counts against a service's rate limit."""
    flooded: asyncio.Event
    """Set once its programs have written too much to standard error."""

    @property
    def python(self) -> str:
        """The interpreter inside that can import our code."""

    @property
    def facts(self) -> dict[str, Any]:
        """What results say about it."""

    @property
    def image_defaults(self) -> ImageDefaults | None:
        """How the image of `Grants.image` starts, or None if the provider doesn't say."""

    @property
    def fault(self) -> str:
        """Why the provider lost it, unless the provider knows that a program inside is to blame."""

    @property
    def is_blame_unclear(self) -> bool:
        """Whether a program inside could have caused the `fault` too."""

    @property
    def last_words(self) -> str:
        """The last lines that its programs wrote to standard error."""

    @property
    def users_folder(self) -> str | None:
        """The user's working folder, if that exists inside."""

    def is_held_up(self) -> bool:
        """Return whether its provider is waiting out a rate limit or an outage."""

    async def put(self, files: Mapping[str, bytes]) -> None:
        """Write files, named from the scratch folder."""

    async def spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        cwd: str | None = None,
        stdin: bool = True,
        max_line: int = DEFAULT_MAX_LINE,
    ) -> Process:
        """Start a program."""

    async def wait(self, process: Process) -> int:
        """Return a program's exit status, or minus the signal that killed it.

        Its output then ends after all that it wrote, even if a process that it left behind holds that open.
        """

    async def cpu_wait(self) -> float:
        """Return the seconds that its programs have waited for a CPU since this was first asked."""

    async def hang_up(self, process: Process, patience: float) -> None:
        """Close a program's input, and signal it if it is still there after `patience` seconds."""

    async def dial(self, address: str | int) -> Stream:
        """Connect to a Unix socket or a loopback port inside."""

    async def direct_connection(self, path: str) -> socket.socket | None:
        """Connect to a Unix socket inside with no relay between, or return None if this sandbox can't."""

    async def listen(self, handler: ConnectionHandler) -> int:
        """Open a loopback port inside, whose connections are served out here, and return its number."""

    async def stop(self) -> None:
        """End all of its programs. Its log is complete afterwards."""


def image_command(sandbox: Sandbox, given: Sequence[str]) -> tuple[list[str], str | None]:
    """Return the command to run in a named image, and its working folder if the image has one.

    A `given` command replaces the image's own.
    """
    defaults = sandbox.image_defaults
    if defaults is not None:
        return list(given or defaults.command), defaults.working_folder
    if not given:
        raise PermanentError(
            f"The {sandbox.facts['provider']} sandbox doesn't say which command its image runs. "
            "Give the server a `command` in the task."
        )
    return list(given), None


class Sandboxes(Protocol):
    """Starts and stops the sandboxes of one run."""

    mask: Mask
    """Hides every secret that a sandbox was given. All that is saved or shown passes through it."""

    async def start(
        self, role: Role, grants: Grants = NO_GRANTS, *, environment_file: Path | None = None
    ) -> Sandbox:
        """Start a sandbox, or raise `YardError`. An image gets the requirements of `environment_file`."""

    def is_environment_held_up(self) -> bool:
        """Return whether the service of an environment's sandbox is keeping it waiting."""

    async def release(self, sandbox: Sandbox, *, keep: bool = False) -> None:
        """Stop a sandbox. Remove it too, unless it is to be kept for diagnosis."""
