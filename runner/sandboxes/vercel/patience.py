"""The HTTP client under Vercel's SDK. It waits out rate limits and outages, at which the SDK gives up."""

import asyncio
import itertools
from typing import Any

import httpx2
from vercel.sandbox import SandboxError

from mcpyard.errors import Notify
from mcpyard.runner.sandboxes.vercel.login import Login

PAUSES = (0.5, 1.0, 2.0, 4.0)
"""The seconds between the tries of one request. The last is repeated."""
RATE_LIMIT_PATIENCE = 600.0
"""How long a request waits for a rate limit. The longest is counted over ten minutes."""
RATE_LIMITED = 429
NETWORK_FAILURE = 0
"""The status of a request that got no answer."""

# A 504 is left to the SDK. It says that a command is not reading its input.
_PASSING_STATUSES = (NETWORK_FAILURE, RATE_LIMITED, 500, 502, 503)
_CREATING_PATHS = ("/sandboxes", "/cmd", "/snapshot")


class GaveUp(SandboxError):
    """A failure has lasted too long. The SDK doesn't know this class, so it doesn't try again."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Patience:
    """Decides how long one client's requests wait, and knows what they are waiting for."""

    def __init__(self, notify: Notify) -> None:
        self.outage_seconds = sum(PAUSES)
        self.troubles: list[str] = []
        """Why each request that is pausing now has failed."""
        self._notify = notify

    async def pause(self, seconds: float, trouble: str) -> None:
        """Wait before the next try, and tell the user if the wait is long."""
        if seconds > max(PAUSES):
            self._notify(f"Vercel: {trouble} Waiting {seconds:g} seconds.")
        self.troubles.append(trouble)
        try:
            await _sleep(seconds)
        finally:
            self.troubles.remove(trouble)


class PatientClient(httpx2.AsyncClient):
    """Sends a request again after a rate limit, and after an outage if that can do no harm."""

    def __init__(self, login: Login, patience: Patience) -> None:
        super().__init__(timeout=60)
        self._login = login
        self._patience = patience

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        await request.aread()  # An upload is a stream, which could be sent only once.
        pauses = itertools.chain(PAUSES, itertools.repeat(PAUSES[-1]))
        waited = 0.0
        while True:
            pause = next(pauses)
            try:
                response = await super().send(request, **options)
            except httpx2.TransportError as error:
                if _creates(request):
                    raise
                status = NETWORK_FAILURE
                trouble = f"The service can't be reached ({str(error) or type(error).__name__})."
            else:
                status = response.status_code
                if status not in _PASSING_STATUSES or (_creates(request) and status != RATE_LIMITED):
                    return response
                trouble = await self._describe(response)
                pause = max(pause, _retry_after(response))

            allowed = RATE_LIMIT_PATIENCE if status == RATE_LIMITED else self._patience.outage_seconds
            if waited + pause > allowed:
                raise GaveUp(f"{trouble} That did not pass within {allowed:g} seconds.", status)
            await self._patience.pause(pause, trouble)
            waited += pause

            credentials = await self._login()  # The token may have expired meanwhile.
            request.headers["authorization"] = f"Bearer {credentials.token}"

    async def _describe(self, response: httpx2.Response) -> str:
        """Close a refusal, and return a sentence about it."""
        try:
            await response.aread()
            text = self._login.without_token(response.text)[:300]
        except httpx2.TransportError:
            text = response.reason_phrase
        finally:
            await response.aclose()

        if response.status_code == RATE_LIMITED:
            return f"A rate limit of your plan is reached (HTTP 429: {text})."
        return f"The service has failed (HTTP {response.status_code}: {text})."


def _creates(request: httpx2.Request) -> bool:
    """Return whether a second request could make a second thing. Input has an offset, so it can't."""
    return request.method == "POST" and request.url.path.endswith(_CREATING_PATHS)


def _retry_after(response: httpx2.Response) -> int:
    """Return the seconds that the service asks us to wait, or 0."""
    seconds = response.headers.get("retry-after", "")
    return int(seconds) if seconds.isdecimal() else 0


async def _sleep(seconds: float) -> None:
    await asyncio.sleep(seconds)
