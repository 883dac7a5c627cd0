"""Vercel's API with our errors: they name the cause, and no message holds the token."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, Self, TypeVar

import anyio
import httpx2
from vercel.sandbox import (
    SandboxApiError,
    SandboxClient,
    SandboxCredentials,
    SandboxError,
    SandboxRuntimeSession,
    SandboxServiceOptions,
    SandboxStdinError,
)

from mcpyard.errors import Notify, PermanentError, YardError
from mcpyard.runner.sandboxes.owner import this_runner
from mcpyard.runner.sandboxes.vercel.login import Login
from mcpyard.runner.sandboxes.vercel.patience import (
    NETWORK_FAILURE,
    PAUSES,
    RATE_LIMIT_PATIENCE,
    GaveUp,
    Patience,
    PatientClient,
)

LEASE_SECONDS = 300.0
"""A sandbox stops by itself this long after its runner last renewed it."""
OWNER_TAG = "mcpyard-owner"
FAILURES = (SandboxError, httpx2.HTTPError, anyio.BrokenResourceError, TimeoutError)
GONE_STATUSES = (404, 410)
PERMANENT_STATUSES = (400, 401, 402, 403)

_RETRIED_STATUSES = (NETWORK_FAILURE, 409, 500, 502, 503, 504)

T = TypeVar("T")


class VercelApi:
    """A client of the API, with one login."""

    def __init__(self, login: Login, notify: Notify) -> None:
        self._login = login
        self._patience = Patience(notify)
        # Not a config key, or a config from someone else's folder could send the token anywhere.
        options = SandboxServiceOptions(
            base_url=os.environ.get("MCPYARD_VERCEL_URL"), credentials_factory=self._credentials
        )
        self.client = SandboxClient.create(
            options=options, httpx_client_factory=partial(PatientClient, login, self._patience)
        )

    async def _credentials(self) -> SandboxCredentials:
        """Return the credentials for a request, which is held up if Vercel's CLI is slow to renew them."""
        with self._patience.awaiting_answer():
            return await self._login()

    @property
    def trouble(self) -> str:
        """The rate limit or outage that is holding up a request, if there is one."""
        return self._patience.trouble

    def outlast_outages(self, is_wanted: bool) -> None:
        """Say whether requests wait for as long as a sandbox can live without them, or only briefly."""
        self._patience.outage_seconds = LEASE_SECONDS if is_wanted else sum(PAUSES)

    @classmethod
    @asynccontextmanager
    async def opened(cls, login: Login, notify: Notify) -> AsyncIterator[Self]:
        """Yield a client whose failures become our errors, and close it afterwards."""
        api = cls(login, notify)
        async with aclosing(api.client):
            with api.translated_errors():
                yield api

    @contextmanager
    def translated_errors(self) -> Iterator[None]:
        """Raise the SDK's failures as `YardError`, or as `PermanentError` if a retry can't help."""
        try:
            yield
        except FAILURES as error:
            error_class = PermanentError if status_of(error) in PERMANENT_STATUSES else YardError
            raise error_class(self.describe(error)) from None

    def describe(self, error: BaseException) -> str:
        """Return an error's message, without the token."""
        while isinstance(error, SandboxStdinError | anyio.BrokenResourceError) and error.__cause__:
            error = error.__cause__  # These say only that a write has failed.
        return self._login.without_token(f"Vercel: {str(error) or type(error).__name__}")

    async def create(self, name: str, **settings: Any) -> SandboxRuntimeSession:
        """Create a sandbox and return its session. The SDK's `Sandbox` would restart it after a stop."""

        async def attempt() -> SandboxRuntimeSession:
            try:
                async with asyncio.timeout(RATE_LIMIT_PATIENCE + LEASE_SECONDS):
                    sandbox = await self.client.create_sandbox(
                        name=name,
                        tags={OWNER_TAG: this_runner()},
                        persistent=False,
                        execution_time_limit=LEASE_SECONDS,
                        **settings,
                    )
            except FAILURES:
                await self.destroy(name)  # It may exist although we never heard so.
                raise
            assert sandbox.current_session
            return sandbox.current_session

        return await retried(attempt)

    async def destroy(self, name: str) -> None:
        """Remove a sandbox, if it exists."""

        async def attempt() -> None:
            sandbox = await self.client.get_sandbox(name=name)
            await sandbox.destroy()

        await unless_missing(attempt)


def status_of(error: BaseException | None) -> int | None:
    """Return the HTTP status behind an error, `NETWORK_FAILURE`, or None if it has another cause."""
    while error is not None:
        if isinstance(error, SandboxApiError):
            return error.status_code
        if isinstance(error, GaveUp):
            return error.status
        if isinstance(error, httpx2.TransportError):
            return NETWORK_FAILURE
        error = error.__cause__
    return None


async def retried(request: Callable[[], Awaitable[T]]) -> T:
    """Call `request`, and retry the failures that `PatientClient` doesn't. It must be safe to repeat."""
    for pause in PAUSES:
        try:
            return await request()
        except FAILURES as error:
            if isinstance(error, GaveUp) or status_of(error) not in _RETRIED_STATUSES:
                raise
            await asyncio.sleep(pause)
    return await request()


async def unless_missing(request: Callable[[], Awaitable[T]]) -> T | None:
    """Make a request as `retried` does, and return None if what it names doesn't exist."""
    try:
        return await retried(request)
    except SandboxApiError as error:
        if error.status_code not in GONE_STATUSES:
            raise
        return None
