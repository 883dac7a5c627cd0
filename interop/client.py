"""The client under test as an episode's agent: a command on the host, which follows a plan."""

import asyncio
import json
import os
import shlex
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory

from mcpyard.agent.nop import Act, Turn
from mcpyard.errors import InputError, Problem
from mcpyard.gateway.route import Route
from mcpyard.gateway.stdio import relay_stdio
from mcpyard.interop.judge import Said
from mcpyard.interop.scenario_server import ScenarioServer
from mcpyard.runner.runtime import Runtime
from mcpyard.task import Task
from mcpyard.waiting import first

EXIT_SECONDS = 5.0
"""How long a client that has printed its last line gets to say goodbye."""
MAX_OUTPUT_BYTES = 2**25


class ClientUnderTest:
    trusted, timed = False, False

    def __init__(
        self,
        command: Sequence[str],
        stage: ScenarioServer,
        port: int,
        starting: asyncio.Semaphore,
        timeout: float,
    ) -> None:
        self.name = shlex.join(command)
        self.said = Said()
        self.seconds = 0.0
        self._command, self._stage, self._port = command, stage, port
        self._starting, self._timeout = starting, timeout
        self._done = asyncio.Event()
        self._log = b""

    async def prepare(self, runtime: Runtime) -> None:
        pass

    @asynccontextmanager
    async def started(self, runtime: Runtime, task: Task, route: Route, turn: Turn) -> AsyncIterator[Act]:
        stage = self._stage
        stage.url = f"http://127.0.0.1:{self._port}{route.path}"
        env = {"MCPYARD_PLAN": json.dumps(stage.scenario.plan)}
        async with stage.behind(route), AsyncExitStack() as stack:
            if stage.token:
                env["MCPYARD_TOKEN"] = stage.token
            if (feature := stage.scenario.feature) in ("sse", "stdio"):
                env["MCPYARD_TRANSPORT"] = str(feature)
            if feature == "stdio":
                server = await stack.enter_async_context(_stdio_server(route, self._port))
                env["MCPYARD_SERVER"] = json.dumps(server)
            yield partial(self._run, env)

    async def _run(self, env: dict[str, str]) -> None:
        async with AsyncExitStack() as stack:
            # Starting up is what costs CPU. A client that only waits keeps no other from starting.
            async with self._starting:
                began, process = time.monotonic(), await self._spawn(env)
                ended = asyncio.create_task(self._follow(process))
                stack.push_async_callback(_stop, process, ended)
                in_time = await self._waited(ended, begun=self._stage.transcript.begun.wait())
            if in_time and await self._waited(ended):
                await asyncio.wait([ended], timeout=EXIT_SECONDS)
            else:
                self.said.ending = f"It hung, and was stopped after {self._timeout:g} seconds."
                self.said.timed_out = True
        self.seconds = round(time.monotonic() - began, 3)
        if last_words := self._log.decode(errors="replace").strip().splitlines()[-1:]:
            self.said.ending += f" Its standard error ends: {last_words[0].strip()[:300]}"

    async def _waited(self, ended: asyncio.Task[None], **more: Awaitable[object]) -> bool:
        done = self._done.wait()
        return bool(await first(ended=asyncio.shield(ended), done=done, timeout=self._timeout, **more))

    async def _spawn(self, env: dict[str, str]) -> asyncio.subprocess.Process:
        try:
            return await asyncio.create_subprocess_exec(
                *self._command,
                self._stage.url,
                env=os.environ | env,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=PIPE,
                limit=MAX_OUTPUT_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            what = f"The client command {self._command[0]!r} can't start: {error.strerror}."
            raise InputError(Problem(what, "Give a program and its arguments after `--`.")) from None

    async def _follow(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout and process.stderr
        await asyncio.gather(self._read_lines(process, process.stdout), self._keep_log(process.stderr))
        status = await process.wait()
        self.said.ending = self.said.ending or f"It exited with status {status}."

    async def _read_lines(self, process: asyncio.subprocess.Process, output: asyncio.StreamReader) -> None:
        """Anything but the contract's lines is taken for logging, and passed over."""
        said, steps, size = self.said, len(self._stage.scenario.steps), 0
        with suppress(ValueError):  # A line that is past the limit by itself.
            while size <= MAX_OUTPUT_BYTES:
                if not (text := await output.readline()):
                    return
                size += len(text)
                with suppress(ValueError, RecursionError):
                    line = json.loads(text) if text.lstrip().startswith(b"{") else {}
                    if line.get("error") is None:
                        line.pop("error", None)
                    if isinstance(line.get("tools"), list) or line.keys() & {"result", "error"}:
                        said.lines.append(line)
                    elif "can" in line:
                        said.about = line
                if len(said.lines) >= steps:
                    self._done.set()
        said.ending = f"It printed more than {MAX_OUTPUT_BYTES >> 20} MiB."
        _kill(process)
        self._done.set()
        while await output.read(MAX_OUTPUT_BYTES):  # A pipe is closed only once it has been read to its end.
            pass

    async def _keep_log(self, log: asyncio.StreamReader) -> None:
        while data := await log.read(2**16):
            self._log = (self._log + data)[-2000:]


def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


async def _stop(process: asyncio.subprocess.Process, ended: asyncio.Task[None]) -> None:
    _kill(process)
    await asyncio.wait([ended], timeout=1)  # A daemon that it left may hold its output open.
    ended.cancel()


@asynccontextmanager
async def _stdio_server(route: Route, port: int) -> AsyncIterator[list[str]]:
    """A command that is a stdio server, because it joins its standard streams to the route."""
    relays = []

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await relay_stdio(f"http://127.0.0.1:{port}{route.path}", aiter(reader), writer.write)
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relays.append(asyncio.create_task(relay(reader, writer)))

    with TemporaryDirectory(prefix="mcpyard-") as folder:
        server = await asyncio.start_unix_server(accept, address := f"{folder}/stdio", limit=2**22)
        try:
            yield [sys.executable, "-I", "-S", str(Path(__file__).with_name("pipe.py")), address]
        finally:
            server.close()
            for each in relays:
                each.cancel()
            await asyncio.gather(*relays, return_exceptions=True)
