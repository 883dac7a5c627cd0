"""Find a Vercel token: in the environment, or from the login of Vercel's CLI. It lives only in memory."""

import asyncio
import math
import os
import re
import shutil
import time
from typing import Any

from vercel.oidc import decode_oidc_payload
from vercel.sandbox import SandboxCredentials

from mcpyard.errors import PermanentError, YardError
from mcpyard.runner.sandboxes.config import VercelProject
from mcpyard.runner.sandboxes.process import run_command

RENEW_SECONDS = 600
"""How long before a token expires we look for another."""
RETRY_SECONDS = 30

_JWT = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]*")


class Login:
    """Finds credentials for one project, and renews them. The SDK calls it before each request."""

    def __init__(self, named: VercelProject) -> None:
        self._named = named
        self._credentials: SandboxCredentials | None = None
        self._expires = math.inf
        self._renew_at = 0.0
        self._why_no_token = "There is no Vercel token."
        self._lock = asyncio.Lock()

    async def __call__(self) -> SandboxCredentials:
        async with self._lock:
            if time.time() >= self._renew_at:
                await self._renew()
            assert self._credentials
            return self._credentials

    def without_token(self, text: str) -> str:
        """Return text with our token, and any other JSON web token, masked."""
        if self._credentials is not None:
            text = text.replace(self._credentials.token, "[token]")
        return _JWT.sub("[token]", text)

    async def _renew(self) -> None:
        """Take the first token that there is. If there is none, keep the last until it expires."""
        try:
            self._credentials = self._from_oidc_token() or self._from_token() or await self._from_cli()
        except YardError:
            if self._credentials is None or time.time() >= self._expires:
                raise
        next_try = min(time.time() + RETRY_SECONDS, self._expires)
        self._renew_at = max(self._expires - RENEW_SECONDS, next_try)

    def _from_oidc_token(self) -> SandboxCredentials | None:
        """Use VERCEL_OIDC_TOKEN if it is for the named project. Near its expiry, it is the last resort."""
        token = os.environ.get("VERCEL_OIDC_TOKEN", "").strip()
        if not token:
            return None

        claims = _claims(token, "VERCEL_OIDC_TOKEN")
        is_our_team = self._named.scope in (None, claims.get("owner"), claims["owner_id"])
        is_our_project = self._named.project in (None, claims.get("project"), claims["project_id"])
        if not (is_our_team and is_our_project):
            return None

        credentials = SandboxCredentials(token, claims["owner_id"], claims["project_id"])
        expires = claims.get("exp", math.inf)
        expires_soon = time.time() >= expires - RENEW_SECONDS
        if self._credentials is None or not expires_soon:
            self._credentials = credentials
            self._expires = expires
        if expires_soon:
            self._why_no_token = "VERCEL_OIDC_TOKEN has expired, and there is no other Vercel token."
            return None
        return credentials

    def _from_token(self) -> SandboxCredentials | None:
        """Use VERCEL_TOKEN, which needs the ids of a team and a project."""
        token = os.environ.get("VERCEL_TOKEN", "").strip()
        team = self._named.scope or os.environ.get("VERCEL_TEAM_ID")
        project = self._named.project or os.environ.get("VERCEL_PROJECT_ID")
        if token and team and project:
            self._expires = math.inf  # It doesn't say.
            return SandboxCredentials(token, team, project)
        return None

    async def _from_cli(self) -> SandboxCredentials:
        """Ask Vercel's CLI for a short-lived token."""
        if not self._named.project or not shutil.which("vercel"):
            raise PermanentError(
                f"{self._why_no_token} Log in with Vercel's CLI and pass --scope and --project, "
                "or set VERCEL_OIDC_TOKEN, or VERCEL_TOKEN with VERCEL_TEAM_ID and VERCEL_PROJECT_ID."
            )

        argv = ["vercel", "project", "token", self._named.project]
        if self._named.scope:
            argv += ["--scope", self._named.scope]
        outcome = await run_command(argv)

        match = _JWT.search(outcome.stdout)
        if not match:
            stderr = self.without_token(outcome.stderr)[-300:]  # An older CLI writes the token there.
            fix = "Run `vercel login`, with CLI 53.3 or later."
            raise PermanentError(f"`vercel project token` gave no token ({stderr}). {fix}")

        token = match[0]
        claims = _claims(token, "The answer of Vercel's CLI")
        self._expires = claims.get("exp", math.inf)
        return SandboxCredentials(token, claims["owner_id"], claims["project_id"])


def _claims(token: str, source: str) -> dict[str, Any]:
    """Return what a project's token says about itself. `source` names the token in an error."""
    try:
        claims: dict[str, Any] = decode_oidc_payload(token)
    except Exception:
        claims = {}
    if "owner_id" not in claims or "project_id" not in claims:
        raise PermanentError(f"{source} is not a token of a Vercel project.")
    return claims
