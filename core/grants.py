"""What a sandbox is given beyond the system's files. Each grant is made by name."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from mcpyard.errors import InputError, Problem

LOOPBACK = ("127.0.0.1", "localhost")
IMAGE_NAME = r"^\w[\w./:@-]*$"

_HOST = re.compile(
    r"(?:(?P<scheme>https?)://)?"
    r"(?:(?P<name>[\w.-]+)|\[(?P<ipv6>[0-9a-f:.]+)\])"
    r"(?::(?P<port>[0-9]{1,5}))?/?",
    re.ASCII,
)
_DEFAULT_PORTS = {"http": [80], "https": [443], None: [443, 80]}
_FIRST_UNPRIVILEGED_PORT = 1024
_RESERVED_PATHS = ("/", "/tmp", "/dev", "/proc")


class Address(NamedTuple):
    """A host and a port that a sandbox may connect to."""

    host: str
    port: int


@dataclass(frozen=True)
class Grants:
    """The files, hosts, variables and image of one sandbox. A wrong one raises `InputError`."""

    mounts: tuple[Path, ...] = ()
    """Host paths to show, read-only, at the same place."""
    hosts: tuple[str, ...] = ()
    """Each `HOST` or `HOST:PORT` that the sandbox may connect to, as the runner's machine sees it."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Variables for every program in the sandbox. Their values are masked in all records."""
    image: str | None = None
    """An image to start from in place of ours. It needs `python3`, 3.8 or later."""
    settings: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Variables like `env`, but with plain values, which are recorded."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "mounts", _checked_mounts(self.mounts))
        if self.image is not None and not re.fullmatch(IMAGE_NAME, self.image):
            raise InputError(Problem(f"{self.image!r} is not the name of an image.", "Write NAME:TAG."))
        for host in self.hosts:
            _parse_host(host)
        for name in self.env.keys() & self.settings.keys():
            raise InputError(Problem(f"{name} is both a secret and a setting.", "Give it once."))

    @classmethod
    def named(
        cls,
        mounts: Iterable[Path],
        hosts: Iterable[str],
        variables: Iterable[str],
        image: str | None = None,
        settings: Iterable[str] = (),
    ) -> Self:
        """Make grants from a command line. A variable is `NAME=VALUE`, or `NAME` for its value here."""
        env = dict(_parse_variable(text, "--agent-env") for text in variables)
        plain = dict(_parse_variable(text, "--agent-setting") for text in settings)
        return cls(tuple(mounts), tuple(hosts), env, image, plain)

    def addresses(self) -> set[Address]:
        """Return every address that `hosts` allows."""
        addresses = set()
        for host in self.hosts:
            addresses.update(_parse_host(host))
        return addresses

    def record(self) -> dict[str, Any]:
        """Return what was granted, for a result. The values of `env` are left out."""
        granted: dict[str, Any] = {
            "mounts": [str(path) for path in self.mounts],
            "hosts": list(self.hosts),
            "variables": list(self.env),
            "settings": dict(self.settings),
        }
        return {kind: names for kind, names in granted.items() if names}


def _checked_mounts(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """Return the absolute paths at which some mounts show, without repeats."""
    missing = [path for path in paths if not path.exists()]
    if missing:
        what = "can't be mounted: it doesn't exist."
        raise InputError(*(Problem(what, "Check the path.", str(path)) for path in missing))

    mount_points = []
    for path in paths:
        mount_points += _mount_points(path)

    for point in mount_points:
        if str(point) in _RESERVED_PATHS:
            what = "can't be mounted: a sandbox has its own."
            raise InputError(Problem(what, "Name a part of it.", str(point)))
    return tuple(dict.fromkeys(mount_points))


def _mount_points(path: Path) -> list[Path]:
    """Return the real path, and also the path as it was given if a link leads from there."""
    real = path.resolve()
    given = Path(os.path.normpath(path.absolute()))
    if given.resolve() == real:
        return [real, given]
    return [real]


def _parse_host(text: str) -> list[Address]:
    """Return the addresses that one `--allow-host` names."""
    match = _HOST.fullmatch(text.strip().lower())
    if not match or not _is_port_or_absent(match["port"]):
        fix = "Write one exact name or address, as in api.example.com or localhost:8000."
        raise InputError(Problem(f"{text!r} is not a host that can be allowed.", fix))

    host = match["name"] or match["ipv6"]
    ports = [int(match["port"])] if match["port"] else _DEFAULT_PORTS[match["scheme"]]
    if host in LOOPBACK and min(ports) < _FIRST_UNPRIVILEGED_PORT:
        fix = f"Add one from {_FIRST_UNPRIVILEGED_PORT} up, as in {host}:8000."
        raise InputError(Problem(f"The allowed host {text!r} needs a port that a sandbox can open.", fix))
    return [Address(host.rstrip("."), port) for port in ports]


def _is_port_or_absent(digits: str | None) -> bool:
    return digits is None or 0 < int(digits) < 2**16


def _parse_variable(text: str, option: str) -> tuple[str, str]:
    """Return the name and value that one `--agent-env` or `--agent-setting` gives.

    Errors don't quote the text in full, because a slip such as `--agent-env $KEY` puts the secret here.
    """
    name, equals_sign, value = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InputError(Problem(f"{option} got something that is no name.", "Write NAME or NAME=VALUE."))
    if equals_sign:
        return name, value

    if name not in os.environ:
        may_be_a_secret = len(name) >= 16 and not name.isupper()
        shown = f"{name[:4]}…" if may_be_a_secret else name
        raise InputError(Problem(f"{option} {shown}: no such variable is set.", "Export it first."))
    return name, os.environ[name]


NO_GRANTS = Grants()
