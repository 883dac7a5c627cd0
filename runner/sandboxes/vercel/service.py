"""Vercel's API with our errors: what is safe to ask again is asked again, and no message holds the token."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any, TypeVar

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
OWNER_TAG = "mcpyard-owner"
FAILURES = (SandboxError, httpx2.HTTPError, anyio.BrokenResourceError, TimeoutError)

T = TypeVar("T")


class Service:
    def __init__(self, login: Login) -> None:
        self._login = login
        # Not a config key, or a config from someone else's folder could send the token anywhere.
        options = SandboxServiceOptions(
            base_url=os.environ.get("MCPYARD_VERCEL_URL"), credentials_factory=login
        )
        self.client = SandboxClient.create(options=options)

    @classmethod
    @asynccontextmanager
    async def opened(cls, login: Login) -> AsyncIterator["Service"]:
        async with aclosing((service := cls(login)).client):
            with service.explained():
                yield service

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            kind = PermanentError if status_of(error) in (400, 401, 402, 403) else YardError
            raise kind(self.describe(error)) from None

    def describe(self, error: BaseException) -> str:
        return self._login.without_token(f"Vercel: {str(error) or type(error).__name__}")

    async def create(self, name: str, **settings: Any) -> SandboxRuntimeSession:
        """Give the session, since the sandbox's own handle would quietly resume it after a stop."""

        async def attempt() -> SandboxRuntimeSession:
            try:
                async with asyncio.timeout(LEASE_SECONDS):
                    made = await self.client.create_sandbox(
                        name=name,
                        tags={OWNER_TAG: this_runner()},
                        persistent=False,
                        execution_time_limit=LEASE_SECONDS,
                        **settings,
                    )
            except FAILURES:
                await self.destroy(name)  # It may exist although we never heard so.
                raise
            assert made.current_session
            return made.current_session

        return await retried(attempt)

    async def destroy(self, name: str) -> None:
        async def attempt() -> None:
            await (await self.client.get_sandbox(name=name)).destroy()

        await unless_missing(attempt)


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status behind an error, or 0 if the network failed."""
    while error and not isinstance(error, SandboxApiError | httpx2.TransportError):
        error = error.__cause__
    return getattr(error, "status_code", 0) if error else None


async def retried(request: Callable[[], Awaitable[T]]) -> T:
    """Only for a request that does no harm if it is carried out twice."""
    for pause in PAUSES:
        try:
            return await request()
        except FAILURES as error:
            if status_of(error) not in (0, 409, 429, 500, 502, 503, 504):
                raise
            asked = (
                error.response.headers.get("retry-after", "") if isinstance(error, SandboxApiError) else ""
            )
            await asyncio.sleep(min(int(asked), 60) if asked.isdecimal() else pause)
    return await request()


async def unless_missing(request: Callable[[], Awaitable[T]]) -> T | None:
    try:
        return await retried(request)
    except SandboxApiError as error:
        if error.status_code not in (404, 410):
            raise
        return None
