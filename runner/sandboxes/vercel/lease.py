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
        self._failure = ""  # Why the last renewal failed.
        self._delay = ""  # What has kept a renewal waiting since the last success.
        self._loops = [asyncio.create_task(self._keep_renewing()), asyncio.create_task(self._note_delays())]

    @property
    def why_lapsed(self) -> str:
        """Why the lease has run out, or nothing while it has time left."""
        # The service began to count a little before we did.
        if time.time() - self._renewed_at < LEASE_SECONDS - RENEW_SECONDS:
            return ""
        cause = self._failure or self._delay or "This machine may have been suspended or offline."
        return f"Its lease could not be renewed, and ran out. {cause}"

    async def aclose(self) -> None:
        await cancel_all(self._loops)

    def _is_due(self) -> bool:
        return time.time() - self._renewed_at >= RENEW_SECONDS

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if self._is_due():
                await self._renew()

    async def _note_delays(self) -> None:
        """Remember a rate limit or an outage, since we may learn of the lost lease only once it is over."""
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if self._is_due() and self._api.trouble:
                self._delay = self._api.trouble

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
            elif status_of(error) not in GONE_STATUSES:  # A stopped sandbox is no cause of a lapse.
                self._failure = self._api.describe(error)
        else:
            self._renewed_at = now
            self._failure = ""
            self._delay = ""
