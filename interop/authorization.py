"""An OAuth authorization server for the scenarios. It approves every login, and rotates refresh tokens.

It is lenient about PKCE, scopes and the resource parameter, which the official conformance suite checks.
"""

import asyncio
import secrets
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from mcpyard.gateway.messages import parse_message
from mcpyard.jsonrpc import Json

TOKEN_SECONDS = 3600
REFRESH_DELAY_SECONDS = 0.3
"""How long a refresh takes, so that a client's concurrent requests all meet their 401 meanwhile."""


class OAuthReply(NamedTuple):
    """The authorization server's answer to one request."""

    status: int
    body: Json
    location: str | None = None


@dataclass
class AuthorizationServer:
    """The state and the endpoints of one issuer."""

    url: str
    next_token_seconds: int = TOKEN_SECONDS
    """The lifetime that the next access token is said to have. A token ends only with `revoke`."""

    access_tokens: list[str] = field(default_factory=list)
    refresh_tokens: list[str] = field(default_factory=list)
    """Every token that was given out, whether it is still valid or not."""
    refreshes: int = 0
    reused_refresh_tokens: int = 0
    heard: list[str] = field(default_factory=list)
    """Each request's query, headers and body as one text, in which a check can look for a secret."""

    _valid_access_tokens: set[str] = field(default_factory=set)
    _valid_refresh_tokens: set[str] = field(default_factory=set)
    _codes: set[str] = field(default_factory=set)
    _redirect_uris: list[object] = field(default_factory=list)

    def accepts(self, access_token: str) -> bool:
        return access_token in self._valid_access_tokens

    def revoke(self) -> None:
        """End every access token. The refresh tokens stay valid."""
        self._valid_access_tokens.clear()

    def has_heard(self, secret: str) -> bool:
        return any(secret in text for text in self.heard)

    async def answer(self, path: str, query: str, body: bytes) -> OAuthReply:
        """Answer a request to one of the endpoints."""
        match path:
            case "/.well-known/oauth-authorization-server":
                return OAuthReply(200, self._metadata())
            case "/register":
                return self._register(parse_message(body))
            case "/authorize":
                return self._authorize(dict(parse_qsl(query)))
            case "/token":
                return await self._token(dict(parse_qsl(body.decode(errors="replace"))))
        return OAuthReply(404, {"error": "not_found"})

    def _metadata(self) -> Json:
        return {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "registration_endpoint": f"{self.url}/register",
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_methods_supported": ["none"],
            "code_challenge_methods_supported": ["S256"],
        }

    def _register(self, client: Json) -> OAuthReply:
        redirect_uris = client.get("redirect_uris")
        if not isinstance(redirect_uris, list):
            return OAuthReply(400, {"error": "invalid_redirect_uri"})

        self._redirect_uris += redirect_uris
        granted = {"client_id": _new_secret("client"), "token_endpoint_auth_method": "none"}
        return OAuthReply(201, client | granted)

    def _authorize(self, query: dict[str, str]) -> OAuthReply:
        """Send the browser straight back to the client, with a code."""
        redirect_uri = query.get("redirect_uri", "")
        fits_in_a_header = redirect_uri.isascii() and redirect_uri.isprintable()
        if redirect_uri not in self._redirect_uris or not fits_in_a_header:
            return OAuthReply(400, {"error": "invalid_request"})

        values = {"code": _new_secret("code")}
        self._codes.add(values["code"])
        if "state" in query:
            values["state"] = query["state"]
        separator = "&" if "?" in redirect_uri else "?"
        return OAuthReply(302, {}, redirect_uri + separator + urlencode(values))

    async def _token(self, form: dict[str, str]) -> OAuthReply:
        """Exchange a code or a refresh token for new tokens. Each works once."""
        code = form.get("code")
        refresh_token = form.get("refresh_token")

        if code in self._codes:
            self._codes.remove(code)
            return OAuthReply(200, self._new_tokens())
        if refresh_token in self._valid_refresh_tokens:
            self._valid_refresh_tokens.remove(refresh_token)
            self.refreshes += 1
            await asyncio.sleep(REFRESH_DELAY_SECONDS)
            return OAuthReply(200, self._new_tokens())

        if refresh_token in self.refresh_tokens:
            self.reused_refresh_tokens += 1
        return OAuthReply(400, {"error": "invalid_grant"})

    def _new_tokens(self) -> Json:
        access_token = _new_secret("access")
        self.access_tokens.append(access_token)
        self._valid_access_tokens.add(access_token)

        refresh_token = _new_secret("refresh")
        self.refresh_tokens.append(refresh_token)
        self._valid_refresh_tokens.add(refresh_token)

        seconds = self.next_token_seconds
        self.next_token_seconds = TOKEN_SECONDS
        return {
            "access_token": access_token,
            "token_type": "Bearer",
            "expires_in": seconds,
            "refresh_token": refresh_token,
        }


def _new_secret(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(8)}"
