"""The runner's side of the control channel to one of our programs in a sandbox."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcpyard.errors import YardError
from mcpyard.listings import list_program
from mcpyard.sandboxing import Process, Sandbox

ANSWER_SECONDS = 900.0
"""Long enough to compile a large seed. A program that is silent for longer counts as lost."""

# The same hashes, time zone and text encoding in every sandbox, because tools can see all three.
_REPEATABLE = {"PYTHONHASHSEED": "0", "TZ": "UTC", "PYTHONUTF8": "1"}


async def spawn(sandbox: Sandbox, module: str, *arguments: str) -> Process:
    """Start one of our modules in a sandbox."""
    return await sandbox.spawn([sandbox.python, "-m", module, *arguments], _REPEATABLE, max_line=2**30)


async def put_code(sandbox: Sandbox, file: Path) -> str:
    """Copy in a Python file with its neighbours, and return its path there."""
    files = list_program(file).sandbox_files()
    await sandbox.put({f"code/{name}": content for name, content in files.items()})
    return f"code/{file.name}"


class ControlClient:
    """Sends requests to a program, which answers them in order. Errors call the program by `noun`."""

    def __init__(self, sandbox: Sandbox, process: Process, noun: str) -> None:
        self.sandbox = sandbox
        self.lost = asyncio.Event()
        self._noun = noun
        self._channel = process.channel
        self._asked: deque[asyncio.Future[Any]] = deque()
        self._reading = asyncio.create_task(self._read_replies())

    async def ask(self, operation: str, **arguments: Any) -> Any:
        reply: dict[str, Any] = {}
        if not self.lost.is_set():
            self._asked.append(future := asyncio.get_running_loop().create_future())
            self._channel.write(json.dumps({"op": operation, **arguments}).encode() + b"\n")
            # Closing the channel kills the process, and with that every question is answered.
            watchdog = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._channel.close)
            try:
                reply = await future
            finally:
                watchdog.cancel()
        if "ok" in reply:
            return reply["ok"]
        if "error" in reply:
            raise YardError(f"The {self._noun} failed: {reply['error']}")
        raise YardError(
            f"The {self._noun}'s process died, and its state is lost. {self.sandbox.last_words}".strip()
        )

    async def _read_replies(self) -> None:
        try:
            with suppress(ValueError):
                async for line in self._channel.reader:
                    if self._asked and not (future := self._asked.popleft()).done():
                        future.set_result(json.loads(line))
        finally:
            self.lost.set()
            for future in self._asked:
                if not future.done():
                    future.set_result({})
