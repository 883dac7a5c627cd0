"""A client's session: one episode at a time, from `reset` to `end_turn`."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from random import getrandbits
from typing import Any, Self

from mcpyard.bridges.openenv.rollouts import END_TURN, Rollout, Rollouts
from mcpyard.errors import McpyardError, YardError, suggest
from mcpyard.gateway.rules import GRACE_CALLS
from mcpyard.task import Task

STANDARD_SPLITS = ("train", "validation", "test")
_RESET_KEYS = {"split": str, "index": int, "task": str, "seed": int, "episode_id": str}

Step = dict[str, Any]
"""What OpenEnv calls a step's result: an `observation`, a `reward` and `done`."""


class Refused(McpyardError):
    """A message that is answered with one of OpenEnv's error codes. It changes nothing."""

    def __init__(self, message: str, code: str = "VALIDATION_ERROR") -> None:
        super().__init__(message)
        self.code = code


class Sessions:
    def __init__(self, tasks: Sequence[Task], rollouts: Rollouts, idle_seconds: float, capacity: int) -> None:
        self.start, self.may_wait = rollouts
        self.idle_seconds, self._capacity = idle_seconds, capacity
        self.splits: dict[str, list[Task]] = {}
        for task in tasks:
            for tag in dict.fromkeys(task.tags):
                self.splits.setdefault(tag, []).append(task)
        if not self.splits.keys() & STANDARD_SPLITS:
            self.splits["train"] = list(tasks)
        self.splits["all"] = list(tasks)
        self.max_message_bytes = max(task.limits.request_bytes for task in tasks)
        self._by_name = {task.name: task for task in tasks}
        self._open: dict[str | int, Session] = {}

    def create(self, *, over_http: bool = False) -> "Session":
        if len(self._open) >= self._capacity:
            raise Refused(f"All {self._capacity} sessions are in use. Close some.", "CAPACITY_REACHED")
        session = Session(self, over_http=over_http)
        self._open[session.id] = session
        return session

    def find(self, name: Any) -> "Session":
        if not isinstance(name, str) or name not in self._open:
            raise Refused("No such session: it was closed, or it expired. Create a new one.", "SESSION_ERROR")
        return self._open[name]

    def close(self, session: "Session") -> None:
        self._open.pop(session.id, None)
        session.closed = True
        session.drop("The session is closed.")
        if session.hang_up:
            session.hang_up()

    def split(self, name: Any) -> list[Task]:
        if not isinstance(name, str) or name not in self.splits:
            raise Refused(f"There is no split {name!r:.80}. {suggest(str(name), self.splits)}")
        return self.splits[name]

    def choose(self, wanted: dict[str, Any]) -> Task:
        """The task that a `reset` asks for. By default, the first."""
        wanted = {key: value for key, value in wanted.items() if value is not None}
        for key, value in wanted.items():
            if key not in _RESET_KEYS:
                raise Refused(f"`reset` takes no {key!r:.80}. {suggest(key, _RESET_KEYS)}")
            if type(value) is not _RESET_KEYS[key]:
                raise Refused(f"`{key}` must be of type {_RESET_KEYS[key].__name__}.")
        if (name := wanted.get("task")) is not None:
            if name not in self._by_name:
                raise Refused(f"There is no task {name!r:.80}. {suggest(name, self._by_name):.500}")
            return self._by_name[name]
        tasks = self.split(wanted.get("split", "all"))
        index: int = wanted.get("index", wanted.get("seed", 0) % len(tasks))
        if not 0 <= index < len(tasks):
            raise Refused(f"`index` must be from 0 to {len(tasks) - 1}.")
        return tasks[index]

    @asynccontextmanager
    async def expiring(self) -> AsyncIterator[Self]:
        sweeping = asyncio.create_task(self._sweep())
        try:
            yield self
        finally:
            sweeping.cancel()
            for session in list(self._open.values()):
                self.close(session)

    async def _sweep(self) -> None:
        """An idle session loses its episode. One that doesn't even ping is closed."""
        while True:
            await asyncio.sleep(min(self.idle_seconds / 4, 10))
            cutoff = time.monotonic() - self.idle_seconds
            for session in [
                each for each in self._open.values() if each.used < cutoff and not each.turn.locked()
            ]:
                if session.heard < cutoff - self.idle_seconds * bool(session.hang_up):
                    self.close(session)
                elif session.rollout:
                    session.drop(f"The episode expired after {self.idle_seconds:g} idle seconds. Call reset.")


class Session:
    """Use it with `async with`, as messages may come over a WebSocket and over HTTP at once."""

    def __init__(self, sessions: Sessions, *, over_http: bool) -> None:
        self.id = secrets.token_hex(16) if over_http else id(self)
        """Only a session that was created over HTTP has a name by which a client can find it."""
        self.used = self.heard = time.monotonic()
        self.turn = asyncio.Lock()
        self.closed = False
        self.hang_up: Callable[[], None] | None = None
        """Closes its WebSocket, if it has one."""
        self.rollout: Rollout | None = None
        self.max_message_bytes = sessions.max_message_bytes
        self._sessions = sessions
        self._needs_reset = not over_http
        self._task: Task | None = None
        self._episode_id: str | None = None
        self._steps = 0
        self._over = ""

    async def __aenter__(self) -> Self:
        await self.turn.acquire()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.turn.release()
        self.used = self.heard = time.monotonic()

    def hear(self) -> None:
        self.heard = time.monotonic()

    def drop(self, why: str) -> None:
        if self.rollout:
            self.rollout.close()
        self.rollout, self._over = None, why

    def state(self) -> dict[str, Any]:
        task = self._task and self._task.name
        return {
            "episode_id": self._episode_id,
            "step_count": self._steps,
            "task": task,
            "done": bool(self._over),
        }

    async def reset(self, wanted: dict[str, Any]) -> Step:
        task = self._sessions.choose(wanted)
        self._needs_reset = False
        rollout = await self._start(task, wanted.get("episode_id"))
        metadata = {"prompt": task.prompt, "task": task.name, "instructions": rollout.instructions}
        return _step({"metadata": metadata}, metadata=metadata)

    async def _start(self, task: Task, episode_id: str | None = None) -> Rollout:
        self.drop("The episode did not start. Call reset.")
        self._task, self._steps, self._episode_id = task, 0, episode_id or f"{getrandbits(64):016x}"
        self.max_message_bytes = task.limits.request_bytes
        try:
            self.rollout = await self._sessions.start(task)
        except YardError as error:
            raise Refused(str(error), "FACTORY_ERROR") from None
        if self.closed:  # While its sandbox started.
            self.drop("The session is closed.")
            raise Refused(self._over, "SESSION_ERROR")
        self._over = ""
        return self.rollout

    async def tools(self) -> list[dict[str, Any]]:
        """As MCP lists them."""
        return [*(await self._current()).tools, END_TURN]

    async def call(self, tool: Any, arguments: Any) -> Step:
        if not isinstance(tool, str) or not isinstance(arguments := arguments or {}, dict):
            raise Refused("A call needs the tool's name as a string, and its arguments as an object.")
        if self._needs_reset:  # OpenEnv's client reconnects silently, and would go on in a fresh episode.
            raise Refused("Call reset first. An episode is lost when its WebSocket closes.", "SESSION_ERROR")
        rollout = await self._current()
        assert self._task
        self._steps += 1
        if tool == END_TURN["name"] or self._steps > self._task.limits.calls + GRACE_CALLS:
            reply = arguments.get("response") if tool == END_TURN["name"] else None
            return await self._end(rollout, tool, "" if reply is None else str(reply))
        outcome = await rollout.call(tool, arguments)
        if outcome.error:
            error = {"error_type": outcome.error, "message": outcome.text}
            return _step({"tool_name": tool, "result": None, "error": error})
        return _step({"tool_name": tool, "result": _result(outcome.text, outcome.value), "error": None})

    async def _end(self, rollout: Rollout, tool: str, reply: str) -> Step:
        """The reasons for a score would give the expectations away, so they stay here."""
        status, reward = await rollout.end(reply)
        self.drop("The episode has ended. Call reset.")
        metadata = {"status": status}
        result = _result("The episode has ended.", {"reward": reward, "done": True})
        observation = {"tool_name": tool, "result": result, "error": None, "metadata": metadata}
        return _step(observation, reward=reward, done=True, metadata=metadata)

    async def _current(self) -> Rollout:
        if self._task is None and not self._over:  # OpenEnv's tool client calls without a reset.
            await self._start(self._sessions.choose({}))
        if self.rollout is None:
            raise Refused(self._over, "SESSION_ERROR")
        return self.rollout


def _step(observation: dict[str, Any], **more: Any) -> Step:
    return {"observation": observation, "reward": None, "done": False, **more}


def _result(text: str, value: Any) -> dict[str, Any]:
    """In the shape of a FastMCP result, which is what OpenEnv's own servers send."""
    content = [{"type": "text", "text": text}]
    return {"content": content, "data": text if value is None else value, "is_error": False}
