"""The HTTP client under Vercel's SDK. It waits out rate limits and outages, at which the SDK gives up."""

import asyncio
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
from vercel.sandbox import SandboxError

from mcpyard.errors import Notify
from mcpyard.runner.sandboxes.vercel.login import Login

PAUSES = (0.5, 1.0, 2.0, 4.0)
"""The seconds between the tries of one request. The last is repeated."""
RATE_LIMIT_PATIENCE = 600.0
"""How long a request waits for a rate limit. Vercel counts its slowest limit over ten minutes."""
TIMEOUT_SECONDS = 60.0
OVERDUE_SECONDS = 2.0
"""A request that takes longer is held up, and the agent's clock stops for it."""
RATE_LIMITED = 429
NETWORK_FAILURE = 0
"""The status of a request that got no answer."""

_OUTAGE_STATUSES = (500, 502, 503, 504)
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
        self._notify = notify
        self._troubles: list[str] = []  # Why each request that is pausing now has failed.
        self._send_times: list[float] = []  # When each unanswered request was sent.

    @property
    def trouble(self) -> str:
        """What is holding up a request now, or nothing."""
        if self._troubles:
            return self._troubles[0]
        if self._send_times and time.monotonic() - self._send_times[0] > OVERDUE_SECONDS:
            return "The service doesn't answer."
        return ""

    @contextmanager
    def awaiting_answer(self) -> Iterator[None]:
        """Note a request that is under way, so that `trouble` can tell when it is overdue."""
        sent = time.monotonic()
        self._send_times.append(sent)
        try:
            yield
        finally:
            self._send_times.remove(sent)

    async def pause(self, seconds: float, trouble: str) -> None:
        """Wait before the next try, and tell the user if the wait is long."""
        if seconds > max(PAUSES):
            self._notify(f"Vercel: {trouble} Waiting {seconds:g} seconds.")
        self._troubles.append(trouble)
        try:
            await _sleep(seconds)
        finally:
            self._troubles.remove(trouble)


class PatientClient(httpx2.AsyncClient):
    """Sends a request again after a rate limit, and after an outage if that can do no harm."""

    def __init__(self, login: Login, patience: Patience) -> None:
        super().__init__(timeout=TIMEOUT_SECONDS)
        self._login = login
        self._patience = patience

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        await request.aread()  # An upload is a stream, which could be sent only once.
        pauses = itertools.chain(PAUSES, itertools.repeat(PAUSES[-1]))
        waited = 0.0
        while True:
            pause = next(pauses)
            try:
                with self._patience.awaiting_answer():
                    response = await super().send(request, **options)
            except httpx2.TransportError as error:
                if _creates(request):
                    raise
                if isinstance(error, httpx2.TimeoutException):
                    waited += TIMEOUT_SECONDS
                status = NETWORK_FAILURE
                trouble = f"The service can't be reached ({str(error) or type(error).__name__})."
            else:
                status = response.status_code
                if not _should_resend(request, status):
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


def _should_resend(request: httpx2.Request, status: int) -> bool:
    """Return whether an answer is a passing failure, after which a second request can do no harm."""
    if status == RATE_LIMITED:
        return True
    if status == 504 and request.url.path.endswith("/stdin"):
        return False  # The command is not reading its input, which the SDK handles.
    return status in _OUTAGE_STATUSES and not _creates(request)


def _creates(request: httpx2.Request) -> bool:
    """Return whether a request creates a sandbox, command or snapshot, so that a repeat would make two."""
    return request.method == "POST" and request.url.path.endswith(_CREATING_PATHS)


def _retry_after(response: httpx2.Response) -> int:
    """Return the seconds that the service asks us to wait, or 0."""
    seconds = response.headers.get("retry-after", "")
    return int(seconds) if seconds.isdecimal() else 0


async def _sleep(seconds: float) -> None:
    await asyncio.sleep(seconds)
