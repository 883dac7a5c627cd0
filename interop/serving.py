"""A client that the user runs themselves, as in `mcpyard serve`. It is outside any sandbox."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from mcpyard.agent.nop import Act, Turn
from mcpyard.errors import InputError, Problem
from mcpyard.gateway.pool import Pool
from mcpyard.gateway.route import Route
from mcpyard.gateway.server import Gateway
from mcpyard.gateway.stdio import StdioRelay
from mcpyard.runner.runtime import Runtime
from mcpyard.task import Task
from mcpyard.waiting import first

MAX_LINE_BYTES = 2**26
REPLY_ADVICE = "This task checks the reply, which MCP doesn't carry. Give it in a file, with --reply FILE."


@asynccontextmanager
async def listening(gateway: Gateway, port: int = 0) -> AsyncIterator[int]:
    """Open the gateway on a loopback port of this machine."""
    connections: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(connection := asyncio.create_task(gateway.serve(reader, writer)))
        connection.add_done_callback(connections.discard)

    try:
        server = await asyncio.start_server(accept, "127.0.0.1", port, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(
            Problem(f"Can't listen on port {port}: {error}.", "Choose another with --port.")
        ) from None
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


class OutsideAgent:
    """Its turn lasts until `stop` is set or, over stdio, until the input ends."""

    name = "outside"
    trusted, timed = True, False

    def __init__(
        self,
        port: int,
        announce: Callable[[Task, str], None],
        stop: asyncio.Event,
        *,
        stdio: bool = False,
        reply_file: Path | None = None,
    ) -> None:
        self._port, self._announce, self._stop, self._stdio = port, announce, stop, stdio
        self._reply_file = reply_file

    def url(self, route: Route) -> str:
        return f"http://127.0.0.1:{self._port}{route.path}"

    async def prepare(self, runtime: Runtime) -> None:
        pass

    @asynccontextmanager
    async def started(self, runtime: Runtime, task: Task, route: Route, turn: Turn) -> AsyncIterator[Act]:
        pool = Pool(partial(asyncio.open_connection, "127.0.0.1", self._port))

        async def act() -> None:
            turn.ending = "stopped"
            if self._stdio:
                await first(
                    stopped=self._stop.wait(), left=StdioRelay(pool, route, _write).run(_input_lines())
                )
            else:
                self._announce(task, self.url(route))
                await self._stop.wait()

        try:
            yield act
        finally:
            pool.close()
        if self._reply_file:
            try:
                turn.reply = self._reply_file.read_text("utf-8-sig", "replace").strip()
            except OSError as error:
                turn.detail = f"There is no reply, as {self._reply_file} can't be read: {error.strerror}."
        elif task.reply:
            turn.detail = REPLY_ADVICE


async def _input_lines() -> AsyncIterator[bytes]:
    """Read in a thread, which works for a file as well as for a pipe or a terminal."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes](1)

    def read() -> None:
        with open(0, "rb", closefd=False) as stdin:
            while True:
                line = stdin.readline(MAX_LINE_BYTES)
                asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()
                if not line:
                    return

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
