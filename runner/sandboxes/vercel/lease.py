"""A sandbox's time limit, which a live runner keeps extending."""

import asyncio
import time

from vercel.sandbox import SandboxRuntimeSession

from mcpyard.errors import YardError
from mcpyard.runner.sandboxes.vercel.service import (
    FAILURES,
    GONE_STATUSES,
    LEASE_SECONDS,
    VercelApi,
    status_of,
)
from mcpyard.waiting import cancel_all

RENEW_SECONDS = 60.0
CHECK_SECONDS = 10.0


class Lease:
    """Renews a new session's lease until it is closed. It uses the wall clock, which counts a suspension."""

    def __init__(self, api: VercelApi, session: SandboxRuntimeSession) -> None:
        self._api = api
        self._session = session
        self._renewed_at = time.time()
        self._failure = ""
        self._renewing = asyncio.create_task(self._keep_renewing())

    @property
    def why_lapsed(self) -> str:
        """Why the lease has run out, or nothing while it has time left."""
        # The service began to count a little before we did.
        if time.time() - self._renewed_at < LEASE_SECONDS - RENEW_SECONDS:
            return ""
        cause = self._failure or self._api.trouble or "This machine may have been suspended or offline."
        return f"Its lease could not be renewed, and ran out. {cause}"

    async def aclose(self) -> None:
        await cancel_all([self._renewing])

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if time.time() - self._renewed_at >= RENEW_SECONDS:
                await self._renew()

    async def _renew(self) -> None:
        """Extend the lease by the time since the last success, so that a failure costs nothing."""
        now = time.time()
        try:
            await self._session.extend_execution_time_limit(now - self._renewed_at)
        except (YardError, *FAILURES) as error:
            if status_of(error) == 400:
                self._failure = (
                    f"It may have reached your plan's longest session. {self._api.describe(error)}"
                )
            elif status_of(error) not in GONE_STATUSES:  # That would be the effect, and not the cause.
                self._failure = self._api.describe(error)
        else:
            self._renewed_at = now
            self._failure = ""
