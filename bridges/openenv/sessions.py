"""The open sessions of a server: their capacity, their locks and their expiry."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from mcpyard.bridges.openenv.limits import SessionLimits
from mcpyard.bridges.openenv.refusal import RefusedMessage
from mcpyard.bridges.openenv.served_tasks import ServedTasks
from mcpyard.bridges.openenv.session import TrainerSession
from mcpyard.errors import Notify
from mcpyard.reports.run_recorder import RunRecorder
from mcpyard.runner.runtime import Runtime

_CLOSED = "The session is closed."
_MAX_SWEEP_SECONDS = 10


class SessionSlot:
    """A session's place in the pool. Messages may come over HTTP and a WebSocket at once, and take turns."""

    def __init__(self, session: TrainerSession, limits: SessionLimits) -> None:
        self.id = secrets.token_hex(16)
        self._session = session
        self._limits = limits
        self._lock = asyncio.Lock()
        self._is_closed = False
        self._hang_up: Callable[[], None] | None = None
        self._last_message = limits.clock()
        self._last_disconnect = limits.clock()

    @property
    def is_abandoned(self) -> bool:
        """Whether the session has had neither a message nor a WebSocket for the idle time."""
        return self._is_idle and self._hang_up is None and self._is_long_ago(self._last_disconnect)

    @property
    def has_idle_episode(self) -> bool:
        return self._session.has_episode and self._is_idle

    async def __aenter__(self) -> TrainerSession:
        """Lock the session and give it, for the time that one message takes."""
        await self._lock.acquire()
        if self._is_closed:
            self._lock.release()
            raise RefusedMessage(_CLOSED, "SESSION_ERROR")
        return self._session

    async def __aexit__(self, *_: object) -> None:
        self._last_message = self._limits.clock()
        self._lock.release()

    @contextmanager
    def connected(self, hang_up: Callable[[], None]) -> Iterator[None]:
        """Attach a WebSocket, which `hang_up` closes. It takes the place of an earlier one."""
        self._disconnect()
        self._hang_up = hang_up
        try:
            yield
        finally:
            self._last_disconnect = self._limits.clock()
            if self._hang_up is hang_up:
                self._hang_up = None

    async def expire_episode(self) -> None:
        """Drop the episode, unless a message has come meanwhile."""
        if self.has_idle_episode:
            why = f"The episode expired after {self._limits.idle_seconds:g} idle seconds. Call reset."
            async with self._lock:
                await self._session.drop_episode(why)

    async def close(self) -> None:
        """Close the WebSocket, and the episode once its current message is answered."""
        self._is_closed = True
        self._disconnect()
        async with self._lock:
            await self._session.drop_episode(_CLOSED)

    @property
    def _is_idle(self) -> bool:
        return not self._lock.locked() and self._is_long_ago(self._last_message)

    def _is_long_ago(self, moment: float) -> bool:
        return self._limits.clock() - moment > self._limits.idle_seconds

    def _disconnect(self) -> None:
        if self._hang_up is not None:
            self._hang_up()
            self._hang_up = None


class SessionPool:
    """Creates, finds and closes sessions."""

    def __init__(
        self,
        runtime: Runtime,
        tasks: ServedTasks,
        limits: SessionLimits,
        notify: Notify,
        recorder: RunRecorder | None = None,
    ) -> None:
        self.tasks = tasks
        self._recorder = recorder
        self._runtime = runtime
        self._limits = limits
        self._notify = notify
        self._slots: dict[str, SessionSlot] = {}

    def create(self, *, needs_reset: bool) -> SessionSlot:
        """Open a session, if there is room."""
        if len(self._slots) >= self._limits.max_sessions:
            message = f"All {self._limits.max_sessions} sessions are in use. Close some."
            raise RefusedMessage(message, "CAPACITY_REACHED")

        session = TrainerSession(
            self._runtime, self.tasks, self._notify, needs_reset=needs_reset, recorder=self._recorder
        )
        slot = SessionSlot(session, self._limits)
        self._slots[slot.id] = slot
        return slot

    def find(self, session_id: Any) -> SessionSlot:
        """Return the session whose id a client has sent."""
        if not isinstance(session_id, str) or session_id not in self._slots:
            message = "No such session: it was closed, or it expired. Create a new one."
            raise RefusedMessage(message, "SESSION_ERROR")
        return self._slots[session_id]

    async def close(self, slot: SessionSlot) -> None:
        """Close a session, and make room for another."""
        self._slots.pop(slot.id, None)
        await slot.close()

    @asynccontextmanager
    async def expiring(self) -> AsyncIterator[None]:
        """Expire idle sessions for as long as the context lasts, and then close them all."""
        sweeper = asyncio.create_task(self._sweep_forever())
        try:
            yield
        finally:
            sweeper.cancel()
            await asyncio.gather(*map(self.close, list(self._slots.values())))

    async def sweep(self) -> None:
        """Close the sessions that are abandoned, and drop the episodes of other idle ones."""
        for slot in list(self._slots.values()):
            if slot.is_abandoned:
                await self.close(slot)
            else:
                await slot.expire_episode()

    async def _sweep_forever(self) -> None:
        while True:
            await asyncio.sleep(min(self._limits.idle_seconds / 4, _MAX_SWEEP_SECONDS))
            await self.sweep()
