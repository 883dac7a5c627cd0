"""The runner's side of the control channel to one of our programs in a sandbox."""

import asyncio
import itertools
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from mcpyard.env_server.control import HEARTBEAT, HEARTBEAT_SECONDS, MAX_LINE_BYTES, READY
from mcpyard.env_server.notice_socket import NOTICE_SOCKET, NoticeCollector
from mcpyard.errors import YardError
from mcpyard.listings import list_program
from mcpyard.sandboxing import Pipe, Sandbox

MISSED_HEARTBEATS = 90
"""A program counts as lost after so many. Only compiled code that keeps the GIL can hold one back."""

# The same hashes, time zone and text encoding in every sandbox, because tools can see all three.
REPEATABLE = {"PYTHONHASHSEED": "0", "TZ": "UTC", "PYTHONUTF8": "1"}


async def put_code(sandbox: Sandbox, file: Path) -> str:
    """Copy a Python file and its neighbours into a sandbox, and return the file's path there."""
    files = list_program(file).sandbox_files()
    await sandbox.put({f"code/{name}": content for name, content in files.items()})
    return f"code/{file.name}"


class ProcessLost(YardError):
    """The program has died, or had to be stopped."""


class ControlClient:
    """Sends requests to a program. Errors call the program by `noun`.

    Output is skipped until the line `READY`. Any later line that is no reply ends the program,
    because it may have spoilt one.
    """

    def __init__(self, sandbox: Sandbox, channel: Pipe, noun: str) -> None:
        self.sandbox = sandbox
        self.lost = asyncio.Event()
        self._noun = noun
        self._channel = channel
        self._unanswered: dict[int, asyncio.Future[dict[str, Any] | None]] = {}
        self._numbers = itertools.count(1)
        self._postponed = b""
        self._subscribers: list[Callable[[dict[str, Any]], None]] = []
        self._collector: NoticeCollector | None = None
        self._missed_heartbeats = 0
        self._stray_line: bytes | None = None
        self._reading = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, sandbox: Sandbox, module: str, *arguments: str, noun: str) -> Self:
        """Start one of our modules that serves a `Control`, or raise `OSError`."""
        argv = [sandbox.python, "-m", module, *arguments]
        process = await sandbox.spawn(argv, REPEATABLE, max_line=MAX_LINE_BYTES)
        return cls(sandbox, process.channel, noun)

    def subscribe(self, on_notice: Callable[[dict[str, Any]], None]) -> None:
        """Have a function called with each notice that the program sends."""
        self._subscribers.append(on_notice)

    async def quieten(self) -> None:
        """Connect to the socket of a `QuietControl` that has answered, and has sent no notice yet."""
        connection = await self.sandbox.direct_connection(NOTICE_SOCKET)
        if connection is not None:
            self._collector = NoticeCollector(connection)
            self._reading.add_done_callback(lambda _: connection.close())

    async def ask(self, operation: str, **arguments: Any) -> Any:
        """Return the result of an operation, or raise `YardError`."""
        reply = await self._exchange({"op": operation, **arguments})
        if reply is None:
            raise ProcessLost(self._why_lost())
        if "error" in reply:
            raise YardError(f"The {self._noun} failed: {reply['error']}")
        return reply["ok"]

    def postpone(self, operation: str, **arguments: Any) -> None:
        """Queue an operation that needs no reply. It is sent just before the next request."""
        self._postponed += _encode({"id": None, "op": operation, **arguments})

    async def _exchange(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """Return the reply to a request, or None if the program is lost."""
        if self.lost.is_set():
            return None

        number = next(self._numbers)
        line = _encode({"id": number, **request})
        self._unanswered[number] = asyncio.get_running_loop().create_future()
        self._channel.write(self._postponed + line)
        self._postponed = b""
        return await self._unanswered[number]

    async def _read(self) -> None:
        """Read the program's output. However that ends, no request is left waiting."""
        watchdog = asyncio.create_task(self._watch())
        try:
            with suppress(ValueError, OSError):  # The reader raises `ValueError` for too long a line.
                await self._skip_to_ready()
                await self._read_replies()
        finally:
            watchdog.cancel()
            with suppress(ValueError):
                self._collect_notices()
            self.lost.set()
            for number in list(self._unanswered):
                self._answer(number, None)

    async def _watch(self) -> None:
        """Kill a program that has gone silent. A suspension of any length costs it one heartbeat."""
        while self._missed_heartbeats < MISSED_HEARTBEATS:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            self._missed_heartbeats += 1
        self._channel.close()

    async def _skip_to_ready(self) -> None:
        async for line in self._channel.reader:
            if line.endswith(READY):  # What was printed before may lack its newline.
                return

    async def _read_replies(self) -> None:
        async for line in self._channel.reader:
            self._missed_heartbeats = 0
            self._collect_notices()
            if line == HEARTBEAT:
                continue

            match _parse(line):
                case {"notice": dict(notice)}:
                    self._publish(notice)
                case dict({"id": int(number)}) as reply if self._is_awaited(reply):
                    self._answer(number, reply)
                case _ if line.endswith(b"\n"):  # Otherwise the program died in the middle of a line.
                    self._stray_line = line
                    self._channel.close()
                    return

    def _is_awaited(self, reply: dict[str, Any]) -> bool:
        """Return whether a message is a whole reply to a request that has none yet."""
        return reply["id"] in self._unanswered and _has_outcome(reply)

    def _collect_notices(self) -> None:
        """Publish the notices that have waited in the socket, or raise `ValueError`."""
        if self._collector is None:
            return
        for line in self._collector.collect():
            match _parse(line):
                case {"notice": dict(notice)}:
                    self._publish(notice)
                case _:
                    self._stray_line = line
                    self._channel.close()
                    raise ValueError("a line is no notice")

    def _publish(self, notice: dict[str, Any]) -> None:
        for subscriber in self._subscribers:
            subscriber(notice)

    def _answer(self, number: int, reply: dict[str, Any] | None) -> None:
        waiting = self._unanswered.pop(number)
        if not waiting.cancelled():
            waiting.set_result(reply)

    def _why_lost(self) -> str:
        if self.sandbox.fault:
            return f"The {self._noun}'s sandbox has ended, and its state is lost. {self.sandbox.fault}"
        if self._stray_line is not None:
            shown = self._stray_line[:200].decode(errors="replace").strip()
            return f"The {self._noun}'s process wrote a line that is no reply, and was stopped: {shown!r}"
        return f"The {self._noun}'s process died, and its state is lost. {self.sandbox.last_words}".strip()


def _encode(request: dict[str, Any]) -> bytes:
    return json.dumps(request).encode() + b"\n"


def _has_outcome(reply: dict[str, Any]) -> bool:
    return "ok" in reply or "error" in reply


def _parse(line: bytes) -> Any:
    """Return the JSON on a line, or None if there is none."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
