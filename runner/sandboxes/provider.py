"""The small interface that every kind of sandbox implements."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mcpyard import open_files
from mcpyard.errors import Notify, PermanentError
from mcpyard.grants import NO_GRANTS, Grants
from mcpyard.images.context import Kind, Recipe
from mcpyard.runner.sandboxes.config import Config, SandboxLimits
from mcpyard.runner.sandboxes.record import SandboxRecord
from mcpyard.sandboxing import Role, Sandbox

SCRATCH_BYTES = 512 * 2**20

_current_record: ContextVar[SandboxRecord] = ContextVar("current_record")


def ignore_message(message: str) -> None:
    """Show nothing. This is the `Notify` of a provider that nobody watches."""


@contextmanager
def notes_going_to(record: SandboxRecord) -> Iterator[None]:
    """Send `Provider.note` to a run's record. A provider has none of its own, since runs may share it."""
    token = _current_record.set(record)
    try:
        yield
    finally:
        _current_record.reset(token)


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
    """What resources.json and results say about the sandbox.

    If it started from `Grants.image`, `command` and `workdir` say how that image starts by default.
    """
    fault: str
    """Why the provider lost it, if nothing inside can be to blame. Its agent is then not graded."""

    def write(self, data: bytes) -> None:
        """Send bytes to the guest's standard input."""

    async def stop(self) -> None:
        """End all of its processes, keeping whatever would help a diagnosis."""

    async def remove(self) -> None:
        """Delete what is left of a stopped box."""

    async def is_gone(self) -> bool:
        """Return whether nothing is left, according to the system and not to our own records."""


class Found(NamedTuple):
    """A sandbox of mcpyard's that exists, whichever run made it."""

    id: str
    owner: str
    """What `this_runner()` gave when it was made."""
    stopped: bool


class Provider(ABC):
    """One kind of sandbox. docs/providers.md shows how to write another."""

    name: str
    isolates = True
    """False if its programs share the runner's files and network."""
    runs_images = False
    """Whether it can start from `Grants.image`."""
    has_our_paths = True
    """Whether the runner's working folder, and each mount, keeps its path inside."""

    def __init__(self, config: Config | None = None, notify: Notify = ignore_message) -> None:
        self.config = config or Config()
        self.notify = notify

    def note(self, name: str, **facts: Any) -> None:
        """List a sandbox that the provider makes for itself, such as a builder, in the run's record."""
        record = _current_record.get(None)
        if record is not None:
            record.update(name, **facts)

    def limits(self, spec: Spec) -> SandboxLimits:
        """Return the config's limits for a sandbox."""
        if spec.role == "agent":
            return self.config.limits.agent
        return self.config.limits.environment

    async def unavailable(self) -> str | None:
        """Return why the provider can't be used here, with the fix, or None if it can."""
        return None

    async def missing_limits(self) -> str | None:
        """Return a warning about the config's limits that won't hold for this user, if there are any."""
        return None

    async def prepare(self, spec: Spec) -> None:  # noqa: B027
        """Do the slow work that comes before `start`. Unlike `start`, this may be cancelled."""

    @abstractmethod
    async def start(self, spec: Spec) -> Box:
        """Start a sandbox, or else raise `YardError` and leave nothing behind."""

    async def furnish(self, spec: Spec, sandbox: Sandbox) -> None:  # noqa: B027
        """Give a started sandbox what `start` couldn't, before anything else runs in it."""

    async def image_id(self, name: str) -> str | None:
        """Return the id of an image that the user named, if it is known, for `--resume` to compare."""
        return None

    async def found(self) -> list[Found]:
        """Return each sandbox that exists, for `mcpyard clean`."""
        return []

    async def discard(self, name: str) -> None:  # noqa: B027
        """Remove a sandbox that `found` listed."""


class ImageProvider(Provider):
    """A provider whose sandboxes start from our images. It builds those that it lacks."""

    runs_images = True

    def __init__(self, config: Config | None = None, notify: Notify = ignore_message) -> None:
        super().__init__(config, notify)
        self.base = self.config.images.base
        self._images: dict[Recipe, str | PermanentError] = {}
        self._building = asyncio.Lock()

    @abstractmethod
    async def find_image(self, tag: str) -> str | None:
        """Return the provider's name for the image with this tag, if it has one."""

    @abstractmethod
    async def build_image(self, recipe: Recipe, tag: str) -> str:
        """Build an image, and return the provider's name for it."""

    async def prepare(self, spec: Spec) -> None:
        if not spec.grants.image:
            await self.image(spec)

    async def image(self, spec: Spec) -> str:
        """Return the name of our image for a sandbox."""
        kind: Kind = "environment" if spec.role == "environment" else "agent"
        return await self.built(Recipe(kind, spec.requirements, self.base))

    async def built(self, recipe: Recipe) -> str:
        """Return the name of a recipe's image, building it if need be. A failed build is not repeated."""
        async with self._building:  # One at a time, so that a later image finds the layers that it shares.
            if recipe not in self._images:
                self._images[recipe] = await self._find_or_build(recipe)

        outcome = self._images[recipe]
        if isinstance(outcome, PermanentError):
            raise PermanentError(str(outcome))
        return outcome

    async def _find_or_build(self, recipe: Recipe) -> str | PermanentError:
        tag = recipe.tag()
        if image := await self.find_image(tag):
            return image

        self.notify(f"Building {tag} with {self.name}. Later runs will reuse it.")
        try:
            return await self.build_image(recipe, tag)
        except PermanentError as error:
            return error


def describe_missing_limits(provider: str, held: Collection[str], fix: str) -> str | None:
    """Return the warning for a provider that holds only these limits, or None if those are all."""
    missing = [name for name in SandboxLimits.model_fields if name not in held]
    if not missing:
        return None
    return f"These limits don't hold in {provider} here: {', '.join(missing)}. {fix}"


@cache
def guest_source() -> str:
    """Return the guest as one program for `python -c`, so that a sandbox needs none of our files."""
    lines = ["from __future__ import annotations\n"]
    here = Path(__file__).parent
    for file in (Path(open_files.__file__), here / "tunnel.py", here / "cpu_wait.py", here / "guest.py"):
        for line in file.read_text("utf-8").splitlines(keepends=True):
            if not line.startswith(("from __future__", "from mcpyard")):
                lines.append(line)
    return "".join(lines)


def guest_command(python: str) -> list[str]:
    """Return the command that runs the guest on an interpreter, with only its standard library."""
    return [python, "-I", "-S", "-c", guest_source()]
