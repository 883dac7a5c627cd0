"""Decide who may use a server of ours: never a web page and, if a secret is set, only its holder."""

import hmac
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Self

from starlette.types import ASGIApp, Receive, Scope, Send

from mcpyard.errors import InputError, Problem

SECRET_VARIABLE = "MCPYARD_SECRET"
PRIVATE_NETWORK_VARIABLE = "MCPYARD_PRIVATE_NETWORK"
MIN_SECRET_LENGTH = 16
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")

_PORT = re.compile(r":[0-9]+$")
_VALID_SECRET = re.compile(f"[!-~]{{{MIN_SECRET_LENGTH},}}")


def is_loopback(host: str) -> bool:
    return host in (*LOOPBACK, "::1")


def is_well_known(path: str) -> bool:
    """Return whether a path is that of a discovery document, such as an agent card."""
    return path.startswith("/.well-known/")


def address(prefix: str, default_port: int) -> tuple[str, int, list[str]]:
    """Return the environment variables PREFIX_HOST, PREFIX_PORT and PREFIX_ALLOWED_HOSTS, parsed."""
    host = os.environ.get(f"{prefix}_HOST") or "127.0.0.1"
    port = os.environ.get(f"{prefix}_PORT") or str(default_port)
    names = os.environ.get(f"{prefix}_ALLOWED_HOSTS", "")

    if not port.isdecimal() or int(port) >= 2**16:
        raise InputError(Problem(f"{prefix}_PORT is {port!r}.", "Give a number up to 65535."))
    return host, int(port), names.replace(",", " ").split()


@dataclass(frozen=True)
class Access:
    """The rules for a request's Host, Origin and Authorization headers."""

    hosts: Collection[str] | None = LOOPBACK
    """The names that the Host header may hold, in lower case. None if we can't know them."""
    secret: str = ""
    schemes: tuple[str, ...] = ("",)
    """How a loopback Origin may start."""

    @classmethod
    def listening_on(cls, host: str, env: Mapping[str, str], names: Collection[str] = ()) -> Self:
        """Return the rules for a server on `host`, with the secret from the variables in `env`.

        Beyond loopback, the Host header is checked only if `names` says what this machine is called.
        """
        secret = env.get(SECRET_VARIABLE, "")
        if secret and not _VALID_SECRET.fullmatch(secret):
            fix = f"Use at least {MIN_SECRET_LENGTH} random letters and digits."
            raise InputError(Problem(f"{SECRET_VARIABLE} is too short, or is not printable ASCII.", fix))

        if not names and not is_loopback(host):
            return cls(None, secret)
        return cls([name.lower() for name in (*LOOPBACK, host, *names)], secret)

    @classmethod
    def for_standalone(cls, host: str, env: Mapping[str, str], names: Collection[str] = ()) -> Self:
        """Return the rules for a standalone server, or raise `InputError` if it would be open to all.

        AgentEnv sends no credentials, so `env` may say that the network is private in place of a secret.
        """
        access = cls.listening_on(host, env, names)
        is_private = env.get(PRIVATE_NETWORK_VARIABLE) == "1"
        if is_loopback(host) or access.secret or is_private:
            return access

        fix = (
            f"Set {SECRET_VARIABLE}, and have clients send it as `Authorization: Bearer ...`. "
            f"If only machines that you trust can reach this one, set {PRIVATE_NETWORK_VARIABLE}=1."
        )
        raise InputError(Problem(f"Listening on {host} with no secret would let other machines in.", fix))

    def refusal(self, header: Callable[[str], str], *, public: bool = False) -> tuple[int, str] | None:
        """Return the HTTP status and reason if a request is refused. A `public` one needs no secret."""
        host = header("host").lower()
        if self.hosts is not None and _PORT.sub("", host) not in self.hosts:
            return 421, "The Host header does not name this server."

        if not self._allows_origin(header("origin").lower(), host):
            return 403, "Requests from another origin are refused."

        if self.secret and not public and not self._holds_secret(header("authorization")):
            return 401, "Send the secret as `Authorization: Bearer ...`."
        return None

    def guarding(self, app: ASGIApp) -> ASGIApp:
        """Return the app behind `AccessMiddleware` with these rules."""
        return AccessMiddleware(app, self)

    def _allows_origin(self, origin: str, host: str) -> bool:
        if not origin:
            return True

        site = origin.partition("://")[2]
        if origin.startswith(self.schemes) and _PORT.sub("", site) in LOOPBACK:
            return True

        # Some WebSocket libraries name the server itself. So does a DNS rebinding page, which has no secret.
        return bool(self.secret) and site == host

    def _holds_secret(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self.secret.encode())


class AccessMiddleware:
    """ASGI middleware that applies `Access` to every HTTP request and WebSocket handshake."""

    def __init__(
        self, app: ASGIApp, access: Access, is_public: Callable[[str], bool] = is_well_known
    ) -> None:
        self._app = app
        self._access = access
        self._is_public = is_public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        def header(name: str) -> str:
            wanted = name.encode()
            values = [value for key, value in scope["headers"] if key == wanted]
            return b", ".join(values).decode("latin-1")  # Joined, so that a repeated header matches no rule.

        refusal = self._access.refusal(header, public=self._is_public(scope["path"]))
        if refusal is None:
            await self._app(scope, receive, send)
            return

        from starlette.responses import PlainTextResponse  # The gateway uses `Access` without Starlette.

        status, reason = refusal
        await PlainTextResponse(reason, status)(scope, receive, send)
