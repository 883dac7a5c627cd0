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

from mcpyard.errors import PermanentError
from mcpyard.runner.sandboxes.config import VercelProject
from mcpyard.runner.sandboxes.process import run_command

RENEW_SECONDS = 600

_JWT = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]*")


class Login:
    """The SDK calls it before each request."""

    def __init__(self, named: VercelProject) -> None:
        self._named = named
        self._found: SandboxCredentials | None = None
        self._expires = math.inf
        self._asking = asyncio.Lock()

    async def __call__(self) -> SandboxCredentials:
        async with self._asking:
            if not self._found or time.time() > self._expires - RENEW_SECONDS:
                self._found = self._from_environment() or await self._from_cli()
            return self._found

    def without_token(self, text: str) -> str:
        return _JWT.sub("[token]", text.replace(self._found.token, "[token]") if self._found else text)

    def _from_environment(self) -> SandboxCredentials | None:
        scope, project = self._named.scope, self._named.project
        if token := os.environ.get("VERCEL_OIDC_TOKEN", "").strip():
            claims = _claims(token, "VERCEL_OIDC_TOKEN")
            teams, projects = ((None, claims.get(key), claims[f"{key}_id"]) for key in ("owner", "project"))
            if scope in teams and project in projects:  # Never a project other than the named one.
                return SandboxCredentials(token, claims["owner_id"], claims["project_id"])
        token = os.environ.get("VERCEL_TOKEN", "").strip()
        team, project = (
            scope or os.environ.get("VERCEL_TEAM_ID"),
            project or os.environ.get("VERCEL_PROJECT_ID"),
        )
        return SandboxCredentials(token, team, project) if token and team and project else None

    async def _from_cli(self) -> SandboxCredentials:
        if not (self._named.project and shutil.which("vercel")):
            raise PermanentError(
                "There is no Vercel token. Log in with Vercel's CLI and pass --scope and --project, "
                "or set VERCEL_OIDC_TOKEN, or VERCEL_TOKEN with VERCEL_TEAM_ID and VERCEL_PROJECT_ID."
            )
        scope = ["--scope", self._named.scope] if self._named.scope else []
        _, answer, complaint = await run_command(["vercel", "project", "token", self._named.project, *scope])
        if not (token := _JWT.search(answer)):
            # An older CLI writes the token to standard error.
            said, fix = self.without_token(complaint)[-300:], "Run `vercel login`, with CLI 53.3 or later."
            raise PermanentError(f"`vercel project token` gave no token ({said}). {fix}")
        claims = _claims(token[0], "The answer of Vercel's CLI")
        self._expires = claims.get("exp", math.inf)
        return SandboxCredentials(token[0], claims["owner_id"], claims["project_id"])


def _claims(token: str, source: str) -> dict[str, Any]:
    try:
        claims: dict[str, Any] = decode_oidc_payload(token)
    except Exception:
        claims = {}
    if not claims.keys() >= {"owner_id", "project_id"}:
        raise PermanentError(f"{source} is not a token of a Vercel project.")
    return claims
