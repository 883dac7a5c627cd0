"""What a sandbox is given beyond the system's files. Each is granted by name."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from mcpyard.errors import InputError, Problem

LOOPBACK = ("127.0.0.1", "localhost")

_HOST = re.compile(r"(?:(https?)://)?(?:([\w.-]+)|\[([0-9a-f:.]+)\])(?::([0-9]{1,5}))?/?", re.ASCII)
_SANDBOXES_OWN = ("/", "/tmp", "/dev", "/proc")
_PORTS = {"http": [80], "https": [443], None: [443, 80]}


class Address(NamedTuple):
    host: str
    port: int


@dataclass(frozen=True)
class Grants:
    mounts: tuple[Path, ...] = ()
    """Host paths to show, read-only, at the same place."""
    hosts: tuple[str, ...] = ()
    """Each `HOST` or `HOST:PORT` that it may connect to, as the runner's machine sees it."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Variables for every program in it. Their values are masked in all records."""
    image: str | None = None
    """An image to start from in place of ours. It needs `python3`, 3.8 or later."""

    def __post_init__(self) -> None:
        if missing := [str(path) for path in self.mounts if not path.exists()]:
            raise InputError(
                *(Problem("can't be mounted: it doesn't exist.", "Check the path.", p) for p in missing)
            )
        if self.image is not None and not re.fullmatch(r"\w[\w./:@-]*", self.image):
            raise InputError(Problem(f"{self.image!r} is not the name of an image.", "Write NAME:TAG."))
        places = dict.fromkeys(place for path in self.mounts for place in _places(path))
        if taken := [str(place) for place in places if str(place) in _SANDBOXES_OWN]:
            raise InputError(
                Problem("can't be mounted: a sandbox has its own.", "Name a part of it.", taken[0])
            )
        object.__setattr__(self, "mounts", tuple(places))
        self.addresses()

    @classmethod
    def named(
        cls, mounts: Iterable[Path], hosts: Iterable[str], variables: Iterable[str], image: str | None = None
    ) -> Self:
        """A variable is `NAME=VALUE`, or `NAME` for its value here."""
        return cls(tuple(mounts), tuple(hosts), dict(map(_variable, variables)), image)

    def addresses(self) -> set[Address]:
        return {address for host in self.hosts for address in _addresses(host)}

    def record(self) -> dict[str, list[str]]:
        """What was granted, with no values."""
        granted = {"mounts": [*map(str, self.mounts)], "hosts": [*self.hosts], "variables": [*self.env]}
        return {kind: names for kind, names in granted.items() if names}


def _places(path: Path) -> list[Path]:
    """Where it really is and, if a link leads there, where the user said."""
    real, said = path.resolve(), Path(os.path.normpath(path.absolute()))
    return [real, said] if said.resolve() == real else [real]


def _addresses(text: str) -> list[Address]:
    if not (match := _HOST.fullmatch(text.strip().lower())) or not 0 < int(match[4] or 1) < 2**16:
        fix = "Write one exact name or address, as in api.example.com or localhost:8000."
        raise InputError(Problem(f"{text!r} is not a host that can be allowed.", fix))
    scheme, name, ipv6, port = match.groups()
    if name in LOOPBACK and int(port or 0) < 1024:
        fix = f"Add one from 1024 up, as in {name}:8000."
        raise InputError(Problem(f"The allowed host {text!r} needs a port that a sandbox can open.", fix))
    return [Address((name or ipv6).rstrip("."), each) for each in ([int(port)] if port else _PORTS[scheme])]


def _variable(text: str) -> tuple[str, str]:
    name, given, value = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        # Not quoted, because a slip such as `--agent-env $KEY` puts the secret here.
        raise InputError(Problem("--agent-env got something that is no name.", "Write NAME or NAME=VALUE."))
    if not given and name not in os.environ:
        shown = name if name.isupper() or len(name) < 16 else f"{name[:4]}…"
        raise InputError(Problem(f"--agent-env {shown}: no such variable is set.", "Export it first."))
    return name, value if given else os.environ[name]


NO_GRANTS = Grants()
