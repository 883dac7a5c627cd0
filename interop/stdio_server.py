"""A scenario's server as a command that a stdio client can launch."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from tempfile import TemporaryDirectory

from mcpyard.gateway.stdio import relay_stdio
from mcpyard.interop.server_state import ServerConfig, ServerState
from mcpyard.packages import package_folder
from mcpyard.waiting import cancel_all

MAX_LINE_BYTES = 2**22


@asynccontextmanager
async def stdio_server(url: str, config: ServerConfig, state: ServerState) -> AsyncIterator[list[str]]:
    """Give a command that pipes its stdin and stdout to a Unix socket, from which we relay to the URL."""
    relays = []

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def write(line: bytes) -> None:
            if not writer.is_closing():
                writer.write(config.before_each_line + line)

        async def lines() -> AsyncIterator[bytes]:
            with suppress(ConnectionError):  # A process that is killed may reset its connection.
                async for line in reader:
                    yield line

        state.children.append(writer)
        state.has_no_children.clear()
        try:
            await relay_stdio(url, lines(), write)
        finally:
            writer.close()
            state.children.remove(writer)
            if not state.children:
                state.has_no_children.set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relays.append(asyncio.create_task(relay(reader, writer)))

    with TemporaryDirectory(prefix="mcpyard-") as folder:
        address = f"{folder}/stdio"
        command = [sys.executable, "-I", "-S", str(package_folder("interop") / "pipe.py"), address]
        if config.is_stubborn:
            command.append("stubborn")

        server = await asyncio.start_unix_server(accept, address, limit=MAX_LINE_BYTES)
        try:
            yield command
        finally:
            server.close()
            await cancel_all(relays)
