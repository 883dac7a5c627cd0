"""Talk to a program of ours in a foreign server's sandbox, which answers a JSON line with a JSON line."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from mcpyard.bridges.tables import MAX_STATE_BYTES, ForeignServerError, decode_json
from mcpyard.clock import awake_timeout
from mcpyard.packages import package_folder
from mcpyard.sandboxing import Pipe

READ_SECONDS = 60.0
"""How long one reading of a server's state may take."""


def inline_program(file_name: str) -> list[str]:
    """Return Python's arguments for running a file of this package. The sandbox needs none of our files."""
    return ["-c", (package_folder("bridges") / file_name).read_text("utf-8")]


class JsonLinesClient:
    """Sends one request at a time. The foreign server may have tampered with the other end."""

    def __init__(self, pipe: Pipe, is_held_up: Callable[[], bool]) -> None:
        self._pipe = pipe
        self._is_held_up = is_held_up

    async def ask(self, request: dict[str, Any], timeout: float = READ_SECONDS) -> Any:
        """Return the program's answer, or raise `ForeignServerError`."""
        self._pipe.write(json.dumps(request).encode() + b"\n")
        try:
            answer = await self._read_answer(timeout)
        except BaseException:
            self._pipe.close()  # Or the next request would get this one's answer.
            raise

        match answer:
            case {"ok": value}:
                return value
            case {"error": message}:
                raise ForeignServerError(message)
        raise ForeignServerError("its answer is malformed")

    async def _read_answer(self, timeout: float) -> Any:
        try:
            async with awake_timeout(timeout, self._is_held_up):
                return decode_json(await self._pipe.reader.readuntil())
        except TimeoutError:
            raise ForeignServerError(f"it gave no answer in {timeout:g} seconds") from None
        except asyncio.LimitOverrunError:
            raise ForeignServerError(f"it is larger than {MAX_STATE_BYTES >> 20} MiB") from None
        except (EOFError, ValueError):
            raise ForeignServerError("its process stopped") from None
