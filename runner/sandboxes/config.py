"""The config file: which sandboxes to use, how to build their images, and their limits."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from mcpyard.documents import Document, StrictModel
from mcpyard.errors import Mistake
from mcpyard.grants import IMAGE_NAME
from mcpyard.images.context import DEFAULT_BASE

_FOLDERS_CONFIG = Path("mcpyard.toml")
_VERCEL_NAME = IMAGE_NAME
"""It goes on a command line too, so it must not look like an option."""


class Defaults(StrictModel):
    """The `[sandbox]` table: the providers to use without `--sandbox`."""

    default: str = "auto"
    agent_default: str | None = None

    def names(self) -> list[str]:
        """Return the providers that the table names, in order, without "auto"."""
        return sorted({self.default, self.agent_default or "auto"} - {"auto"})


class Images(StrictModel):
    """The `[images]` table: what our images are built from."""

    base: str = Field(default=DEFAULT_BASE, pattern=IMAGE_NAME)
    wheels: Path | None = Field(default=None, strict=False)


class SandboxLimits(StrictModel):
    """What one sandbox may use."""

    memory_mb: int = Field(default=2048, ge=64, le=2**24)
    processes: int = Field(default=512, ge=8, le=2**22)
    """Threads count too."""
    cpus: float = Field(default=2, ge=0.01, le=2**12)


class ServerLimits(SandboxLimits):
    """The limits of a sandbox that serves all of a run's episodes."""

    memory_mb: int = Field(default=8192, ge=64, le=2**24)


class AllLimits(StrictModel):
    """The `[limits]` tables."""

    agent: SandboxLimits = SandboxLimits()
    environment: ServerLimits = ServerLimits()


class VercelProject(StrictModel):
    """The `[vercel]` table."""

    scope: str | None = Field(default=None, pattern=_VERCEL_NAME)
    project: str | None = Field(default=None, pattern=_VERCEL_NAME)
    base: str = Field(default="vercel/sandbox/python:3.14", pattern=IMAGE_NAME)


class PythonCommand(StrictModel):
    """The `[command]` table."""

    python: list[str] = []
    """The words that start a Python elsewhere."""
    isolates: bool = False
    """The user's word that each such Python has files, processes and a network of its own."""


class Config(StrictModel):
    """A whole config file."""

    format: Literal[1] = 1
    sandbox: Defaults = Defaults()
    images: Images = Images()
    limits: AllLimits = AllLimits()
    vercel: VercelProject = VercelProject()
    command: PythonCommand = PythonCommand()
    providers: dict[str, dict[str, Any]] = {}
    """A table for each plug-in, which checks its own."""


def config_file() -> Path | None:
    """Return the config file that applies, if there is one."""
    if named := os.environ.get("MCPYARD_CONFIG"):
        return Path(named)

    # Unlike pathlib's, these functions don't raise if there is no home folder, or it can't be read.
    config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    for file in (_FOLDERS_CONFIG, Path(config_home, "mcpyard/config.toml")):
        if os.path.isfile(file):  # noqa: PTH113
            return file
    return None


def load_config() -> Config:
    """Return the config file's settings, or the defaults. The folder of wheels is made absolute."""
    file = config_file()
    if file is None:
        return Config()

    document = Document.read(file)
    config = document.parse(Config)
    if config.command.python and file == _FOLDERS_CONFIG and not os.environ.get("MCPYARD_CONFIG"):
        what = "would run a program, and this file may have come with someone else's folder."
        fix = f"Move the table to ~/.config/mcpyard/config.toml, or set MCPYARD_CONFIG={file}."
        raise document.error([Mistake(("command", "python"), what, fix)])

    if config.images.wheels is None:
        return config

    wheels = (file.parent / os.path.expanduser(config.images.wheels)).absolute()  # noqa: PTH111
    # pathlib would raise for a path that is too long, or in a folder that can't be read.
    if not os.path.isdir(wheels) or not any(wheels.glob("*.whl")):  # noqa: PTH112
        raise document.error([Mistake(("images", "wheels"), f"{wheels} holds no wheels.", "Check the path.")])
    return config.model_copy(update={"images": Images(base=config.images.base, wheels=wheels)})
