"""A running Vercel sandbox: one command's streams as the tunnel, and a lease that the runner renews."""

import asyncio
import base64
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from vercel.sandbox import Process, SandboxRuntimeSession

from mcpyard.errors import YardError
from mcpyard.runner.sandboxes.vercel.login import Login
from mcpyard.runner.sandboxes.vercel.service import (
    FAILURES,
    GONE_STATUSES,
    NETWORK_FAILURE,
    VercelApi,
    retried,
    status_of,
    unless_missing,
)

DRAIN_SECONDS = 3.0
RENEW_SECONDS = 60.0

_RECORD_HEAD = re.compile("(?P<stream>[12])(?P<size>00[0-9]{5})")
_RECORD_HEAD_LENGTH = 8
# An agent can bring its machine down, but not our network, our login or our rate limit.
_NOT_THE_AGENTS_FAULT = (NETWORK_FAILURE, 401, 402, 403, 429)


class VercelBox:
    """A Vercel sandbox in which relay.py runs the guest."""

    python = "python3"

    def __init__(
        self,
        name: str,
        facts: dict[str, Any],
        login: Login,
        api: VercelApi,
        session: SandboxRuntimeSession,
        relay: Process,
    ) -> None:
        self.output = asyncio.StreamReader()
        self.log = asyncio.StreamReader()
        self.facts = facts
        self.fault = ""
        self._name = name
        self._login = login
        self._api = api
        self._session = session
        self._relay = relay

        self._unsent = bytearray()
        self._has_work = asyncio.Event()
        self._stopping = False
        self._stopped = False
        self._reading = asyncio.create_task(self._guarded(self._read))
        self._sending = asyncio.create_task(self._guarded(self._send))
        self._renewing = asyncio.create_task(self._guarded(self._renew))

    def write(self, data: bytes) -> None:
        if not self._stopping:
            self._unsent += data
            self._has_work.set()

    async def stop(self) -> None:
        if self._stopped:
            return
        self._stopping = True
        self._has_work.set()
        await asyncio.wait([self._reading], timeout=DRAIN_SECONDS)  # For the end of its log.

        tasks = [self._reading, self._sending, self._renewing]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

        with suppress(YardError, *FAILURES):  # Its lease will run out.
            await retried(self._session.stop)
        self._stopped = True
        await self._api.client.aclose()

    async def remove(self) -> None:
        async with VercelApi.opened(self._login) as api:
            await api.destroy(self._name)

    async def is_gone(self) -> bool:
        async with VercelApi.opened(self._login) as api:
            return not await unless_missing(partial(api.client.get_sandbox, name=self._name))

    async def _guarded(self, job: Callable[[], Awaitable[None]]) -> None:
        """Run one of the box's loops. If it fails, end the tunnel and note any fault of the service."""
        try:
            await job()
        except (YardError, ValueError, *FAILURES) as error:
            if self._stopping:
                return
            if isinstance(error, YardError) or status_of(error) in _NOT_THE_AGENTS_FAULT:
                self.fault = self._api.describe(error)
            self._reading.cancel()

    async def _read(self) -> None:
        """Decode the relay's records. They have sizes, because the SDK would buffer a line of any length."""
        stream = self._relay.stdout
        assert stream
        try:
            head = await stream.read(_RECORD_HEAD_LENGTH)
            while record := _RECORD_HEAD.fullmatch(head):
                reader = self.output if record["stream"] == "1" else self.log
                reader.feed_data(base64.b64decode(await stream.read(int(record["size"]))))
                await asyncio.sleep(0)
                head = await stream.read(_RECORD_HEAD_LENGTH)

            relay_error = head + await stream.read(2000)
            self.log.feed_data(relay_error.encode(errors="replace"))
        except FAILURES as error:
            self.log.feed_data(f"\n{self._api.describe(error)}\n".encode())
            raise
        finally:
            self.output.feed_eof()
            self.log.feed_eof()

    async def _send(self) -> None:
        """Send what is written. Frames that are written during one request travel together in the next."""
        stream = self._relay.stdin
        assert stream
        while not self._stopping:
            await self._has_work.wait()
            self._has_work.clear()
            data = bytes(self._unsent)
            self._unsent.clear()
            await stream.send(data)  # The SDK resends by offset, so no byte arrives twice.
        await stream.aclose()

    async def _renew(self) -> None:
        """Keep extending the lease by the time that has passed."""
        renewed_at = time.monotonic()
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            now = time.monotonic()
            seconds = max(1, now - renewed_at)
            renewed_at = now

            try:
                await retried(partial(self._session.extend_execution_time_limit, seconds))
            except FAILURES as error:
                if status_of(error) in GONE_STATUSES:
                    raise
                # It has time left, but if it ends before we stop it, that will be why.
                self.fault = f"Its time could not be extended. {self._api.describe(error)}"
