"""A command in a Vercel sandbox, whose output is read to its end however often the stream is cut."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from vercel.sandbox import Process, SandboxRuntimeSession

from mcpyard.runner.sandboxes.vercel.patience import GaveUp
from mcpyard.runner.sandboxes.vercel.service import FAILURES, PERMANENT_STATUSES, retried, status_of
from mcpyard.waiting import within

SILENCE_SECONDS = 420.0
"""The service cuts a stream sooner than this, so one that stays silent for longer has died unnoticed."""
RECONNECT_SECONDS = 0.2

_PIECE_LENGTH = 2**16


class Command:
    """A started command. Each connection to its output repeats that from the start.

    The SDK reconnects too, but it gives up at the third cut that brings nothing new.
    """

    def __init__(self, session: SandboxRuntimeSession, process: Process) -> None:
        self.stdin = process.stdin
        self._session = session
        self._process = process
        self._delivered = 0
        self._position = 0  # How much of the output the current connection has given.

    @classmethod
    async def start(
        cls, session: SandboxRuntimeSession, program: str, arguments: Sequence[str], **options: Any
    ) -> Self:
        """Start a command exactly once. A retry looks for it by its arguments, so those must be unique."""
        has_asked = False

        async def attempt() -> Process:
            nonlocal has_asked
            if has_asked:
                for process in await session.query_processes():
                    if list(process.args) == list(arguments):
                        return process
            has_asked = True
            return await session.create_process(program, arguments, **options)

        return cls(session, await retried(attempt))

    @property
    def returncode(self) -> int | None:
        """The exit status, which is known once `read` has reached the end."""
        return self._process.returncode

    async def read(self, size: int) -> str:
        """Return the next `size` characters of standard output, or fewer at its end."""
        while True:
            # A stream's end is believed only if the stream began after the exit.
            had_exited = self.returncode is not None
            try:
                text = await self._read_new(size)
                if len(text) == size or had_exited:
                    self._delivered += len(text)
                    return text
            except FAILURES as error:
                if isinstance(error, GaveUp) or status_of(error) in (*PERMANENT_STATUSES, 404):
                    raise
            await self._reconnect()
            has_just_exited = not had_exited and self.returncode is not None
            if not has_just_exited:
                await asyncio.sleep(RECONNECT_SECONDS)

    async def read_errors(self, size: int = -1) -> str:
        """Return standard error, once `read` has reached the end."""
        assert self._process.stderr
        return await self._process.stderr.read(size)

    async def close(self) -> None:
        """Close the connection to its output."""
        for stream in (self._process.stdout, self._process.stderr):
            assert stream
            await stream.aclose()

    async def _read_new(self, size: int) -> str:
        """Skip what earlier connections have delivered, and read on."""
        while self._position < self._delivered:
            if not await self._read(min(self._delivered - self._position, _PIECE_LENGTH)):
                return ""
        return await self._read(size)

    async def _read(self, size: int) -> str:
        assert self._process.stdout
        text = await within(SILENCE_SECONDS, self._process.stdout.read(size))
        self._position += len(text)
        return text

    async def _reconnect(self) -> None:
        """Get a new handle, with a new connection. This raises an error if the sandbox has stopped."""
        await self.close()
        self._process = await retried(partial(self._session.get_process, self._process.id))
        self._position = 0
