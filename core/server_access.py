"""How a foreign server is reached: its address, and the secrets that its task names."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

SECRET_PREFIX = "MCPYARD_SECRET_"
"""A task can read only variables that begin so. Otherwise it could send any key of the user's to its URL."""
SECRET = re.compile(rf"\$\{{({SECRET_PREFIX}\w+)\}}", re.ASCII)

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SANDBOX_URL = re.compile(r"http://(?:127\.0\.0\.1|localhost):(?:\{port\}|(?P<port>[0-9]{1,5}))(?:/[!-~]*)?")
_OUTSIDE_URL = re.compile(
    r"https?://(?:[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-fA-F:]+\])(?::(?P<port>[0-9]{1,5}))?(?:/[!-z~]*)?",
    re.ASCII,
)


class ServerAddress(NamedTuple):
    """Where a server that is already running listens."""

    host: str
    port: int
    uses_tls: bool

    @classmethod
    def of(cls, url: str) -> "ServerAddress":
        parts = urlsplit(url)
        uses_tls = parts.scheme == "https"
        default_port = 443 if uses_tls else 80
        return cls(parts.hostname or "", parts.port or default_port, uses_tls)

    def __str__(self) -> str:
        """Return a name for the server, which is the same for each way to write the loopback."""
        if self.host in ("127.0.0.1", "::1"):
            return f"localhost:{self.port}"
        return f"{self.host}:{self.port}"


def is_sandbox_url(url: str) -> bool:
    """Return whether a URL is on the sandbox's own loopback, at a valid port or at `{port}`."""
    return _has_valid_port(_SANDBOX_URL.fullmatch(url))


def is_outside_url(url: str) -> bool:
    """Return whether a URL can be that of a running server. It has no password and no placeholder."""
    if not _has_valid_port(_OUTSIDE_URL.fullmatch(url)):
        return False
    try:
        ServerAddress.of(url)
    except ValueError:  # What is in brackets is no IPv6 address.
        return False
    return True


def _has_valid_port(match: re.Match[str] | None) -> bool:
    if match is None:
        return False
    return match["port"] is None or 0 < int(match["port"]) < 2**16


def is_header_text(text: str) -> bool:
    return text.isascii() and text.isprintable()


def check_header(value: str) -> str:
    """Refuse a header's value that HTTP can't carry, or that names a variable which a task may not read."""
    if not is_header_text(value):
        raise ValueError("a header holds only printable ASCII. Remove the rest.")
    for name in _VARIABLE.findall(SECRET.sub("", value)):
        raise ValueError(f"a task can't read the variable {name}. Call it {SECRET_PREFIX}{name}.")
    return value


def secrets_in(texts: Iterable[str]) -> dict[str, str]:
    """Return the value of each secret that the texts name. One that isn't set is empty."""
    found = {}
    for text in texts:
        for name in SECRET.findall(text):
            found[name] = os.environ.get(name, "").strip()
    return found


def with_secrets(text: str) -> str:
    """Return the text with the value of each secret that it names."""
    values = secrets_in([text])
    return SECRET.sub(lambda match: values[match[1]], text)
