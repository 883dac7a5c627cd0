"""A server that is already running. Its episodes take turns, across all of this user's runs on a machine."""

import asyncio
import fcntl
import hashlib
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from mcpyard.agent.mcp_client import tls_context
from mcpyard.errors import PermanentError
from mcpyard.interfaces import RunContext
from mcpyard.server_access import ServerAddress
from mcpyard.streams import Stream

POLL_SECONDS = 0.1


async def dial_server(address: ServerAddress) -> Stream:
    """Connect to a running server, from this process."""
    tls = tls_context() if address.uses_tls else None
    return await asyncio.open_connection(address.host, address.port, ssl=tls)


class RunningServer:
    """Gives a server to one episode at a time."""

    def __init__(self, name: str) -> None:
        self.has_stuck_call = False
        """Whether a call never ended. It can't be killed, and might yet write into a later episode."""
        self._name = name
        self._queue = asyncio.Lock()
        self._holder: object = None

    @classmethod
    async def of(cls, run: RunContext, address: ServerAddress) -> "RunningServer":
        """Return the object that all of a run's tasks share for this address."""

        async def make() -> RunningServer:
            return cls(str(address))

        return await run.shared(("running server", str(address)), make)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait until no other episode has the server, in this run or another."""
        if self._holder is asyncio.current_task():
            what = f"The server at {self._name} takes one episode at a time."
            raise PermanentError(f"{what} Close the open one first.")

        async with self._queue:
            if self.has_stuck_call:
                what = f"A call of an earlier episode may still be running on the server at {self._name}."
                raise PermanentError(f"{what} Restart the server.")
            with self._lock_file() as descriptor:
                while not _try_to_lock(descriptor):
                    await asyncio.sleep(POLL_SECONDS)
                self._holder = asyncio.current_task()
                try:
                    yield
                finally:
                    self._holder = None

    @contextmanager
    def _lock_file(self) -> Iterator[int]:
        """Open the server's lock file. Closing it frees the lock, as does this process's death."""
        digest = hashlib.sha256(self._name.encode()).hexdigest()[:16]
        path = Path(tempfile.gettempdir(), f"mcpyard-{os.getuid()}-{digest}.lock")
        try:
            descriptor = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        except OSError as error:
            raise PermanentError(f"Can't open the lock for the server at {self._name}: {error}.") from error
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
