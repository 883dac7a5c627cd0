"""What mcpyard must know of a harness: where its files are, and how to start one turn."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

NO_TIMEOUT_SECONDS = 7 * 24 * 3600
"""For a harness's own timeouts. Our slowness must not trip them, and the episode has its time limit."""


@dataclass(frozen=True)
class HarnessTurn:
    """What a harness is told for one message of the user."""

    model: str
    is_first: bool
    """If not, the harness must continue the one conversation that it has saved."""
    instructions: str
    """The MCP server's instructions, which may be empty."""
    mcp_url: str
    mcp_headers: Mapping[str, str]
    """Send these if the harness has no timeout on calls. The gateway then ends a call that a fault hangs."""
    base_url: str
    """The relay's. The service's usual variables hold it too, and a placeholder key."""
    home: str
    """An empty folder at first, which lasts for the episode. It is `$HOME` and the working folder."""
    inquiry_output: str
    """What the program printed for `Harness.inquiry`."""


@dataclass(frozen=True)
class HarnessLaunch:
    """How to start a harness so that it prints only its reply, and exits with 0."""

    arguments: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Texts to write first, by their paths from the home folder."""


class Harness(ABC):
    """A program that runs a model with an MCP server's tools. Register it under `mcpyard.harnesses`."""

    program: str
    """Its name on the user's PATH. It must answer `--version`."""
    provider: str
    """Whose API it speaks: "openai" or "anthropic"."""
    inquiry: Sequence[str] = ()
    """Arguments to run it with before the first turn, if `launch` needs something that it can print."""

    def files(self, found: Path) -> list[Path]:
        """Return the file to run, then all else to mount. `found` is the real path of the one on PATH."""
        return [found]

    def standard_input(self, message: str) -> str:
        """Return what the program must read for its model to get a message."""
        return message

    @abstractmethod
    def launch(self, turn: HarnessTurn) -> HarnessLaunch:
        """Return how to start one turn."""
