"""Vercel's API with our errors: what is safe to ask again is asked again, and no message holds the token."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any, Self, TypeVar

import anyio
import httpx2
from vercel.sandbox import (
    SandboxApiError,
    SandboxClient,
    SandboxError,
    SandboxRuntimeSession,
    SandboxServiceOptions,
)

from mcpyard.errors import PermanentError, YardError
from mcpyard.runner.sandboxes.owner import this_runner
from mcpyard.runner.sandboxes.vercel.login import Login

LEASE_SECONDS = 300.0
"""A sandbox stops by itself this long after its runner last renewed it."""
PAUSES = (0.5, 1.0, 2.0, 4.0)
"""The seconds between the tries of one request."""
OWNER_TAG = "mcpyard-owner"
FAILURES = (SandboxError, httpx2.HTTPError, anyio.BrokenResourceError, TimeoutError)
NETWORK_FAILURE = 0
"""What `status_of` gives if no HTTP status arrived."""
GONE_STATUSES = (404, 410)

_RETRIED_STATUSES = (NETWORK_FAILURE, 409, 429, 500, 502, 503, 504)
_PERMANENT_STATUSES = (400, 401, 402, 403)
_LONGEST_PAUSE = 60

T = TypeVar("T")


class VercelApi:
    """A client of the API, with one login."""

    def __init__(self, login: Login) -> None:
        self._login = login
        # Not a config key, or a config from someone else's folder could send the token anywhere.
        options = SandboxServiceOptions(
            base_url=os.environ.get("MCPYARD_VERCEL_URL"), credentials_factory=login
        )
        self.client = SandboxClient.create(options=options)

    @classmethod
    @asynccontextmanager
    async def opened(cls, login: Login) -> AsyncIterator[Self]:
        """Yield a client whose failures become our errors, and close it afterwards."""
        api = cls(login)
        async with aclosing(api.client):
            with api.translated_errors():
                yield api

    @contextmanager
    def translated_errors(self) -> Iterator[None]:
        """Raise the SDK's failures as `YardError`, or as `PermanentError` if a retry can't help."""
        try:
            yield
        except FAILURES as error:
            error_class = PermanentError if status_of(error) in _PERMANENT_STATUSES else YardError
            raise error_class(self.describe(error)) from None

    def describe(self, error: BaseException) -> str:
        """Return an error's message, without the token."""
        return self._login.without_token(f"Vercel: {str(error) or type(error).__name__}")

    async def create(self, name: str, **settings: Any) -> SandboxRuntimeSession:
        """Create a sandbox and return its session. Its own handle would quietly resume it after a stop."""

        async def attempt() -> SandboxRuntimeSession:
            try:
                async with asyncio.timeout(LEASE_SECONDS):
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
        if isinstance(error, httpx2.TransportError):
            return NETWORK_FAILURE
        error = error.__cause__
    return None


async def retried(request: Callable[[], Awaitable[T]]) -> T:
    """Make a request, and retry it after a failure that may pass. It must be safe to carry out twice."""
    for pause in PAUSES:
        try:
            return await request()
        except FAILURES as error:
            if status_of(error) not in _RETRIED_STATUSES:
                raise
            await asyncio.sleep(_retry_after(error, default=pause))
    return await request()


def _retry_after(error: BaseException, default: float) -> float:
    """Return the seconds that the service asks us to wait, if it says."""
    if isinstance(error, SandboxApiError):
        seconds = error.response.headers.get("retry-after", "")
        if seconds.isdecimal():
            return min(int(seconds), _LONGEST_PAUSE)
    return default


async def unless_missing(request: Callable[[], Awaitable[T]]) -> T | None:
    """Make a request as `retried` does, and return None if what it names doesn't exist."""
    try:
        return await retried(request)
    except SandboxApiError as error:
        if error.status_code not in GONE_STATUSES:
            raise
        return None
