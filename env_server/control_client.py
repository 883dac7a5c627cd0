"""The runner's side of the control channel to one of our programs in a sandbox."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from mcpyard.env_server.control import MAX_LINE_BYTES, READY
from mcpyard.errors import YardError
from mcpyard.listings import list_program
from mcpyard.sandboxing import Pipe, Sandbox

ANSWER_SECONDS = 900.0
"""Long enough to compile a large seed. A program that is silent for longer counts as lost."""

# The same hashes, time zone and text encoding in every sandbox, because tools can see all three.
_REPEATABLE = {"PYTHONHASHSEED": "0", "TZ": "UTC", "PYTHONUTF8": "1"}


async def put_code(sandbox: Sandbox, file: Path) -> str:
    """Copy a Python file and its neighbours into a sandbox, and return the file's path there."""
    files = list_program(file).sandbox_files()
    await sandbox.put({f"code/{name}": content for name, content in files.items()})
    return f"code/{file.name}"


class ControlClient:
    """Sends requests to a program, which answers them in order. Errors call the program by `noun`.

    Output is skipped until the line `READY`. Any later line that is no reply ends the program,
    because the replies after it could no longer be matched with their requests.
    """

    def __init__(self, sandbox: Sandbox, channel: Pipe, noun: str) -> None:
        self.sandbox = sandbox
        self.lost = asyncio.Event()
        self._noun = noun
        self._channel = channel
        self._unanswered: deque[asyncio.Future[dict[str, Any] | None]] = deque()
        self._stray_line: bytes | None = None
        self._reading = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, sandbox: Sandbox, module: str, *arguments: str, noun: str) -> Self:
        """Start one of our modules that serves a `Control`, or raise `OSError`."""
        argv = [sandbox.python, "-m", module, *arguments]
        process = await sandbox.spawn(argv, _REPEATABLE, max_line=MAX_LINE_BYTES)
        return cls(sandbox, process.channel, noun)

    async def ask(self, operation: str, **arguments: Any) -> Any:
        """Return the result of an operation, or raise `YardError`."""
        reply = await self._exchange({"op": operation, **arguments})
        if reply is None:
            raise YardError(self._why_lost())
        if "error" in reply:
            raise YardError(f"The {self._noun} failed: {reply['error']}")
        return reply["ok"]

    async def _exchange(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """Return the reply to a request, or None if the program is lost."""
        if self.lost.is_set():
            return None

        line = json.dumps(request).encode() + b"\n"
        loop = asyncio.get_running_loop()
        reply = loop.create_future()
        self._unanswered.append(reply)
        self._channel.write(line)

        # Closing the channel kills the program, which ends the wait of every request.
        watchdog = loop.call_later(ANSWER_SECONDS, self._channel.close)
        try:
            answer: dict[str, Any] | None = await reply
        finally:
            watchdog.cancel()
        return answer

    async def _read(self) -> None:
        """Read the program's output. However that ends, no request is left waiting."""
        try:
            with suppress(ValueError, OSError):  # The reader raises `ValueError` for too long a line.
                await self._skip_to_ready()
                await self._read_replies()
        finally:
            self.lost.set()
            while self._unanswered:
                self._answer_oldest(None)

    async def _skip_to_ready(self) -> None:
        async for line in self._channel.reader:
            if line.endswith(READY):  # What was printed before may lack its newline.
                return

    async def _read_replies(self) -> None:
        async for line in self._channel.reader:
            reply = _parse_reply(line)
            if reply is not None and self._unanswered:
                self._answer_oldest(reply)
            elif line.endswith(b"\n"):  # Otherwise the program died in the middle of a reply.
                self._stray_line = line
                self._channel.close()
                return

    def _answer_oldest(self, reply: dict[str, Any] | None) -> None:
        waiting = self._unanswered.popleft()
        if not waiting.cancelled():
            waiting.set_result(reply)

    def _why_lost(self) -> str:
        if self._stray_line is not None:
            shown = self._stray_line[:200].decode(errors="replace").strip()
            return f"The {self._noun}'s process wrote a line that is no reply, and was stopped: {shown!r}"
        return f"The {self._noun}'s process died, and its state is lost. {self.sandbox.last_words}".strip()


def _parse_reply(line: bytes) -> dict[str, Any] | None:
    """Return the reply on a line, or None if the line is something else."""
    try:
        reply = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if isinstance(reply, dict) and ("ok" in reply or "error" in reply):
        return reply
    return None
