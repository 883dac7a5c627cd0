"""The control channel: JSON lines on a program's standard input and output, which have no address."""

import asyncio
import json
import os
import sys
import traceback
from typing import Any, BinaryIO

from pydantic_core import to_json

from mcpyard.errors import YardError, printable

MAX_LINE_BYTES = 2**30
READY = b"mcpyard: the control channel starts here\n"
"""Output before this line is not ours. A `sitecustomize` module, for one, runs first and may print."""


class Control:
    """The program's side of the channel. `ControlClient` is the runner's.

    A request is `{"op": NAME, ...}`. Its reply, in order, is `{"ok": ...}` or `{"error": ...}`.
    """

    def __init__(self) -> None:
        """Take over the standard streams, so that a stray `print` in a tool goes to the log."""
        self._requests: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._replies: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._write(READY)

    def reply(self, **message: Any) -> None:
        self._write(to_json(message) + b"\n")

    async def serve(self, operations: object) -> None:
        """Answer each request with the method `op_NAME` of `operations`, until the runner hangs up."""
        reader = asyncio.StreamReader(MAX_LINE_BYTES)
        protocol = asyncio.StreamReaderProtocol(reader)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, self._requests)

        async for line in reader:
            arguments = json.loads(line)
            try:
                operation = getattr(operations, f"op_{arguments.pop('op')}")
                self.reply(ok=operation(**arguments))
            except YardError as error:
                self.reply(error=str(error))
            except Exception as error:  # One episode's trouble must not end the others.
                traceback.print_exc()
                self.reply(error=printable(f"{type(error).__name__}: {error}"))

    def _write(self, line: bytes) -> None:
        self._replies.write(line)
        self._replies.flush()
