"""A scenario's server as a command that a stdio client can launch."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import TemporaryDirectory

from mcpyard.gateway.stdio import relay_stdio
from mcpyard.packages import package_folder
from mcpyard.waiting import cancel_all

MAX_LINE_BYTES = 2**22


@asynccontextmanager
async def stdio_server(url: str) -> AsyncIterator[list[str]]:
    """Give a command that pipes its stdin and stdout to a Unix socket, from which we relay to the URL."""
    relays = []

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await relay_stdio(url, aiter(reader), writer.write)
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relays.append(asyncio.create_task(relay(reader, writer)))

    with TemporaryDirectory(prefix="mcpyard-") as folder:
        address = f"{folder}/stdio"
        server = await asyncio.start_unix_server(accept, address, limit=MAX_LINE_BYTES)
        try:
            yield [sys.executable, "-I", "-S", str(package_folder("interop") / "pipe.py"), address]
        finally:
            server.close()
            await cancel_all(relays)
