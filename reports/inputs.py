"""What a run's sandboxes are given, and the form in which `run.json` may keep it."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path


def _no_files(moment: float) -> list[Path]:
    return []


@dataclass(frozen=True)
class Input:
    """A variable, or the content of some mounts."""

    secret: str = field(repr=False)
    """The value, or a fast hash of the content. Neither may be saved."""
    changed_since: Callable[[float], list[Path]] = _no_files
    """Returns the files that were written after a moment. This only explains a difference."""


@dataclass(frozen=True)
class RunInputs:
    """All that the agent and the tasks' servers are given, beyond settings and checksums."""

    agent: dict[str, Input] = field(default_factory=dict)
    """By what a message calls each, such as "the value of KEY"."""
    servers: dict[str, Input] = field(default_factory=dict)
    """What a task's foreign servers mount, by the task's name."""
    images: dict[str, str] = field(default_factory=dict)
    """The id of each named image, where the provider knows it."""
    packages: dict[str, str] = field(default_factory=dict)
    """A hash of each Python package that an agent's command can import without a mount."""
    services: dict[str, dict[str, str]] = field(default_factory=dict)
    """The base URLs at which a task's judges and model user are asked, by the task's family or name."""


def salted_hashes(inputs: dict[str, Input], salt: str) -> dict[str, str]:
    """Return a hash of each input that can be saved. It is scrypt, as for a password, which any may hold."""

    @cache  # Many tasks share one server.
    def slow_hash(secret: str) -> str:
        digest = hashlib.scrypt(os.fsencode(secret), salt=salt.encode(), n=2**15, r=8, p=1, maxmem=2**26)
        return digest[:32].hex()

    return {name: slow_hash(given.secret) for name, given in inputs.items()}
