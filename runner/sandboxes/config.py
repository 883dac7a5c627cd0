"""The config file: which sandboxes to use, how to build their images, and their limits."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from mcpyard.documents import Document, StrictModel
from mcpyard.errors import Mistake
from mcpyard.images.context import DEFAULT_BASE

_NAME = r"^\w[\w./:@-]*$"


class Defaults(StrictModel):
    default: str = "auto"
    agent_default: str | None = None


class Images(StrictModel):
    base: str = Field(default=DEFAULT_BASE, pattern=_NAME)
    wheels: Path | None = Field(default=None, strict=False)


class SandboxLimits(StrictModel):
    memory_mb: int = Field(default=2048, ge=64, le=2**24)
    processes: int = Field(default=512, ge=8, le=2**22)
    """Threads count too."""
    cpus: float = Field(default=2, ge=0.01, le=2**12)


class ServerLimits(SandboxLimits):
    """For a sandbox that serves all of a run's episodes."""

    memory_mb: int = Field(default=8192, ge=64, le=2**24)


class AllLimits(StrictModel):
    agent: SandboxLimits = SandboxLimits()
    environment: ServerLimits = ServerLimits()


class VercelProject(StrictModel):
    scope: str | None = Field(default=None, pattern=_NAME)
    project: str | None = Field(default=None, pattern=_NAME)
    base: str = Field(default="vercel/sandbox/python:3.14", pattern=_NAME)


class Config(StrictModel):
    format: Literal[1] = 1
    sandbox: Defaults = Defaults()
    images: Images = Images()
    limits: AllLimits = AllLimits()
    vercel: VercelProject = VercelProject()
    providers: dict[str, dict[str, Any]] = {}
    """A table for each plug-in, which checks its own."""


def config_file() -> Path | None:
    if named := os.environ.get("MCPYARD_CONFIG"):
        return Path(named)
    home = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))  # noqa: PTH111
    return next(filter(os.path.isfile, [Path("mcpyard.toml"), home / "mcpyard/config.toml"]), None)


def load_config() -> Config:
    if not (file := config_file()):
        return Config()
    document = Document.read(file)
    config = document.parse(Config)
    if not config.images.wheels:
        return config
    wheels = (file.parent / os.path.expanduser(config.images.wheels)).absolute()  # noqa: PTH111
    if not any(wheels.glob("*.whl")):
        raise document.error([Mistake(("images", "wheels"), f"{wheels} holds no wheels.", "Check the path.")])
    return config.model_copy(update={"images": Images(base=config.images.base, wheels=wheels)})
