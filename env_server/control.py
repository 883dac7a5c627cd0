"""The control channel: JSON lines on a program's standard input and output, which have no address."""

import asyncio
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, BinaryIO

from mcpyard.deadline import TooSlow
from mcpyard.errors import InputError, YardError, printable

MAX_LINE_BYTES = 2**30
READY = b"mcpyard: the control channel starts here\n"
"""Output before this line is not ours. A `sitecustomize` module, for one, runs first and may print."""
HEARTBEAT = b"\n"
HEARTBEAT_SECONDS = 10.0

Perform = Callable[[str, dict[str, Any]], Awaitable[Any]]
"""Carries out an operation, given its name and arguments."""


class Control:
    """The program's side of the channel. `ControlClient` is the runner's.

    A request is `{"id": NUMBER, "op": NAME, ...}`. Its reply has the same `id`, and `ok` or `error`.
    A request whose `id` is null gets no reply.
    The program also sends `{"notice": ...}` and heartbeats unasked.
    """

    def __init__(self) -> None:
        """Take over the standard streams, so that a stray `print` in a tool goes to the log."""
        self._requests: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._replies: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._writing = threading.Lock()
        self._write(READY)
        threading.Thread(target=self._beat, daemon=True).start()

    def notify(self, notice: dict[str, Any]) -> None:
        """Tell the runner something. The line is on its way even if the process dies right afterwards."""
        self._write_notice(json.dumps({"notice": notice}).encode() + b"\n")

    async def serve(self, perform: Perform) -> None:
        """Answer each request, side by side with the others, until the runner hangs up."""
        reader = asyncio.StreamReader(MAX_LINE_BYTES)
        protocol = asyncio.StreamReaderProtocol(reader)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, self._requests)

        answering: set[asyncio.Task[None]] = set()
        async for line in reader:
            task = asyncio.create_task(self._answer(perform, json.loads(line)))
            answering.add(task)
            task.add_done_callback(answering.discard)

    async def _answer(self, perform: Perform, request: dict[str, Any]) -> None:
        number = request.pop("id")
        operation = request.pop("op")
        try:
            self._reply(id=number, ok=await perform(operation, request))
        except (YardError, InputError) as error:
            self._reply(id=number, error=str(error))
        except (Exception, TooSlow) as error:  # One episode's trouble must not end the others.
            traceback.print_exc()
            self._reply(id=number, error=printable(f"{type(error).__name__}: {error}"))

    def encode(self, message: dict[str, Any]) -> bytes:
        """Return a reply as JSON."""
        from pydantic_core import to_json  # A subclass runs in other people's Pythons, which may lack it.

        return to_json(message)

    def _reply(self, **message: Any) -> None:
        if message["id"] is not None:
            self._write(self.encode(message) + b"\n")

    def _beat(self) -> None:
        """Show that the process is alive, however long its queue of work is."""
        with suppress(OSError):
            while True:
                time.sleep(HEARTBEAT_SECONDS)
                self._write(HEARTBEAT)

    def _write_notice(self, line: bytes) -> None:
        self._write(line)

    def _write(self, line: bytes) -> None:
        with self._writing:
            self._replies.write(line)
            self._replies.flush()
