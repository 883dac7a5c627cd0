"""The small interface that every kind of sandbox implements."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mcpyard.errors import Notify, PermanentError
from mcpyard.grants import NO_GRANTS, Grants
from mcpyard.images.context import Kind, Recipe
from mcpyard.runner.sandboxes.config import Config, SandboxLimits
from mcpyard.sandboxing import Role

SCRATCH_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Spec:
    """What a sandbox is for, and what it may and may not see."""

    id: str
    role: Role
    """The first two run our code. An `agent` is the user's, and a `server` is someone else's MCP server."""
    grants: Grants = NO_GRANTS
    hidden: tuple[Path, ...] = ()
    """Host paths that must not show, even where they lie inside a mount or the system's folders."""
    requirements: tuple[str, ...] = ()
    """What its image must install beyond our own dependencies."""


class Box(Protocol):
    """A started sandbox in which `guest_source()` runs, with its three standard streams leading here."""

    output: asyncio.StreamReader
    log: asyncio.StreamReader
    python: str
    """The interpreter inside that can import our code."""
    facts: dict[str, Any]
    """What resources.json and results say about it."""
    fault: str
    """Why the provider lost it, if nothing inside can be to blame. Its agent is then not graded."""

    def write(self, data: bytes) -> None: ...

    async def stop(self) -> None:
        """End all of its processes, keeping whatever would help a diagnosis."""

    async def remove(self) -> None:
        """Delete what is left of a stopped box."""

    async def is_gone(self) -> bool:
        """Ask the system, not our own bookkeeping."""


class Found(NamedTuple):
    """A sandbox of mcpyard's that exists, whichever run made it."""

    id: str
    owner: str
    """What `this_runner()` gave when it was made."""
    stopped: bool


class Provider(ABC):
    name: str
    isolates = True
    """False if its programs share the runner's files and network."""
    runs_images = False
    """Whether it can start from `Grants.image`."""

    def __init__(self, config: Config | None = None, notify: Notify = lambda _: None) -> None:
        self.config, self.notify = config or Config(), notify
        self.note: Callable[..., None] = lambda name, **facts: None
        """Write a sandbox that the provider makes for itself into the run's resources.json."""

    def limits(self, spec: Spec) -> SandboxLimits:
        return self.config.limits.agent if spec.role == "agent" else self.config.limits.environment

    async def unavailable(self) -> str | None:
        """Why it can't be used here, and the fix. None if it can."""
        return None

    async def prepare(self, spec: Spec) -> None:  # noqa: B027
        """Slow work that comes before `start` and, unlike it, may be cancelled."""

    @abstractmethod
    async def start(self, spec: Spec) -> Box:
        """Raise `YardError` if it fails, and leave nothing behind."""

    async def found(self) -> list[Found]:
        """Each sandbox that exists, for `mcpyard clean`."""
        return []

    async def discard(self, name: str) -> None:  # noqa: B027
        """Remove one that `found` listed."""


class ImageProvider(Provider):
    """One whose sandboxes start from our images. Each is looked for once, and built if it is missing."""

    runs_images = True

    def __init__(self, config: Config | None = None, notify: Notify = lambda _: None) -> None:
        super().__init__(config, notify)
        self.base = self.config.images.base
        self._images: dict[Recipe, str | PermanentError] = {}
        self._building = asyncio.Lock()

    @abstractmethod
    async def find_image(self, tag: str) -> str | None:
        """The provider's name for the image with this tag, if it has one."""

    @abstractmethod
    async def build_image(self, recipe: Recipe, tag: str) -> str: ...

    async def prepare(self, spec: Spec) -> None:
        if not spec.grants.image:
            await self.image(spec)

    async def image(self, spec: Spec) -> str:
        kind: Kind = "environment" if spec.role == "environment" else "agent"
        return await self.built(Recipe(kind, spec.requirements, self.base))

    async def built(self, recipe: Recipe) -> str:
        async with self._building:  # One at a time, so that a later image finds the layers that it shares.
            if recipe not in self._images:
                if not (image := await self.find_image(tag := recipe.tag())):
                    self.notify(f"Building {tag} with {self.name}. Later runs will reuse it.")
                try:
                    self._images[recipe] = image or await self.build_image(recipe, tag)
                except PermanentError as error:
                    self._images[recipe] = error
        if isinstance(outcome := self._images[recipe], PermanentError):
            raise PermanentError(str(outcome))
        return outcome


@cache
def guest_source() -> str:
    """The guest as one program for `python -c`, so that a sandbox needs none of our files to start."""
    tunnel, guest = (Path(__file__).with_name(name).read_text("utf-8") for name in ("tunnel.py", "guest.py"))
    skipped = ("from __future__", "from mcpyard")
    return tunnel + "".join(line for line in guest.splitlines(keepends=True) if not line.startswith(skipped))
