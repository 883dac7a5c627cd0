"""A running Vercel sandbox: its commands' streams as the tunnel, and the reason if it is lost."""

import asyncio
import base64
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any

from vercel.sandbox import SandboxRuntimeSession

from mcpyard.errors import YardError
from mcpyard.runner.sandboxes.vercel.command import Command
from mcpyard.runner.sandboxes.vercel.lease import Lease
from mcpyard.runner.sandboxes.vercel.patience import NETWORK_FAILURE, RATE_LIMITED
from mcpyard.runner.sandboxes.vercel.relay import HANDOVER, STDERR, STDOUT
from mcpyard.runner.sandboxes.vercel.service import FAILURES, VercelApi, status_of, unless_missing
from mcpyard.waiting import cancel_all

DRAIN_SECONDS = 3.0
LULL_SECONDS = 0.01
GATHER_SECONDS = 0.1
"""The longest that a write waits for others, so that parallel episodes can share a request."""

_RECORD_HEAD = re.compile("(?P<kind>[1-4])(?P<size>00[0-9]{5})")
_RECORD_HEAD_LENGTH = 8
# An agent might bring its machine down, but not our network, our login or our rate limit.
_NOT_THE_AGENTS_FAULT = (NETWORK_FAILURE, 401, 402, 403, RATE_LIMITED)
_RELAY_ENDED = (400, 404)
"""What a write gets if its command has exited."""


class VercelBox:
    """A Vercel sandbox in which relay.py runs the guest.

    Input goes to the relay's command. Output comes from the *printer*: the relay at first, and a new
    `cat` after each handover.
    """

    python = "python3"

    def __init__(
        self,
        name: str,
        facts: dict[str, Any],
        open_api: Callable[[], AbstractAsyncContextManager[VercelApi]],
        api: VercelApi,
        session: SandboxRuntimeSession,
        lease: Lease,
        relay: Command,
    ) -> None:
        self.output = asyncio.StreamReader()
        self.log = asyncio.StreamReader()
        self.facts = facts
        self.fault = ""
        self.is_blame_unclear = False
        self._name = name
        self._open_api = open_api
        self._api = api
        self._session = session
        self._lease = lease
        self._relay = relay
        self._printer = relay

        self._unsent = bytearray()
        self._has_work = asyncio.Event()
        self._stopping = False
        self._stopped = False
        self._reading = asyncio.create_task(self._guarded(self._read))
        self._reading.add_done_callback(self._end_streams)
        self._sending = asyncio.create_task(self._guarded(self._send))

    @property
    def is_held_up(self) -> bool:
        """Whether a request is waiting out a rate limit or an outage, or its answer is overdue."""
        return bool(self._api.trouble)

    def write(self, data: bytes) -> None:
        if not self._stopping:
            self._unsent += data
            self._has_work.set()

    async def stop(self) -> None:
        if self._stopped:
            return
        if self.is_held_up and not self._reading.done():  # The wait may be why the caller gave up.
            self._add_to_log(f"Vercel: {self._api.trouble}")
        self._stopping = True
        self._has_work.set()
        await asyncio.wait([self._reading], timeout=DRAIN_SECONDS)  # For the end of its log.
        if not self._reading.done():
            self.fault = "Vercel: The sandbox stopped answering."
            self.is_blame_unclear = True

        await cancel_all([self._reading, self._sending])
        await self._printer.close()
        await self._lease.aclose()
        self._api.outlast_outages(False)

        with suppress(YardError, *FAILURES):  # If this fails, the sandbox stops when its lease ends.
            await self._session.stop()
        self._stopped = True
        await self._api.client.aclose()

    async def remove(self) -> None:
        async with self._open_api() as api:
            await api.destroy(self._name)

    async def is_gone(self) -> bool:
        async with self._open_api() as api:
            return not await unless_missing(partial(api.client.get_sandbox, name=self._name))

    async def _guarded(self, job: Callable[[], Awaitable[None]]) -> None:
        """Run `_read` or `_send`. When either ends, so does the tunnel, unless we are stopping."""
        failure = None
        try:
            await job()
        except (YardError, ValueError, *FAILURES) as error:
            failure = error
        if job == self._send and status_of(failure) in _RELAY_ENDED:
            await asyncio.wait([self._reading], timeout=DRAIN_SECONDS)  # The reader learns how it ended.
        if not self._stopping and not self._reading.done():
            self._explain(failure)
            self._reading.cancel()

    def _explain(self, failure: BaseException | None) -> None:
        """Set and log the `fault` that ended the tunnel. If the relay has merely exited, there is none."""
        message = self._api.describe(failure) if failure else ""
        status = status_of(failure)
        if isinstance(failure, YardError) or status in _NOT_THE_AGENTS_FAULT:
            self.fault = message
        elif self._lease.why_lapsed:
            self.fault = self._lease.why_lapsed
        elif failure is not None:
            self.fault = message
            self.is_blame_unclear = True
        if self.fault:
            self._add_to_log(self.fault)

    def _add_to_log(self, message: str) -> None:
        self.log.feed_data(f"\n{message}\n".encode(errors="replace"))

    def _end_streams(self, _: object) -> None:
        self.log.feed_eof()
        self.output.feed_eof()

    async def _read(self) -> None:
        """Decode the relay's records. They aren't lines, because the SDK would buffer one of any length."""
        head = await self._printer.read(_RECORD_HEAD_LENGTH)
        while record := _RECORD_HEAD.fullmatch(head):
            data = base64.b64decode(await self._printer.read(int(record["size"])))
            kind = int(record["kind"])
            if kind == STDOUT:
                self.output.feed_data(data)
            elif kind == STDERR:
                self.log.feed_data(data)
            elif kind == HANDOVER:
                await self._printer.close()
                self._printer = await Command.start(self._session, "cat", ["--", data.decode()])
            else:
                return
            await asyncio.sleep(0)
            head = await self._printer.read(_RECORD_HEAD_LENGTH)

        if self._printer.returncode is not None:
            head += await self._printer.read_errors(2000)
        self.log.feed_data(head.encode(errors="replace"))

    async def _send(self) -> None:
        """Send what is written. Each request counts against a rate limit, so it carries all that it can."""
        stream = self._relay.stdin
        assert stream
        while not self._stopping:
            await self._has_work.wait()
            await self._until_lull()
            data = bytes(self._unsent)
            self._unsent.clear()
            await stream.send(data)  # It goes with its offset, so no byte arrives twice.
        await stream.aclose()

    async def _until_lull(self) -> None:
        deadline = time.monotonic() + GATHER_SECONDS
        while self._has_work.is_set() and time.monotonic() < deadline:
            self._has_work.clear()
            await asyncio.sleep(LULL_SECONDS)
