"""Run a driver: a command on the host that takes the client under test through a scenario's plan."""

import asyncio
import json
import os
import signal
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from mcpyard.errors import InputError, Problem
from mcpyard.interop.observation import ClientOutput
from mcpyard.interop.responder import SLOW_USER_SECONDS, happens_soon
from mcpyard.interop.scenario_episode import OpenScenario
from mcpyard.interop.stdio_server import stdio_server
from mcpyard.jsonrpc import Json
from mcpyard.waiting import race

EXIT_SECONDS = 5.0
"""How long a client that has printed its last line gets to close its session and exit."""
SHUTDOWN_SECONDS = 10.0
"""How long it gets to end a stdio server that doesn't end by itself."""
MAX_OUTPUT_BYTES = 2**25
KEPT_STDERR_BYTES = 2000


class DriverProcess:
    """One run of a driver in one scenario. `output` holds what it has printed, even if it is cancelled."""

    def __init__(self, command: Sequence[str], opened: OpenScenario, timeout: float) -> None:
        """The driver has `timeout` seconds to send its first request, and as long again for its steps."""
        self.output = ClientOutput()
        self._command = command
        self._opened = opened
        self._timeout = timeout
        self._output_is_complete = asyncio.Event()
        self._stderr_tail = b""

    async def run(self, start_slots: asyncio.Semaphore) -> None:
        """Run the driver until it exits or hangs, and kill what is left of it.

        The driver holds a start slot only until its first request, because starting up is what costs CPU.
        """
        async with AsyncExitStack() as stack:
            variables = await self._variables(stack)
            async with start_slots:
                began = time.monotonic()
                watcher = await stack.enter_async_context(self._started(variables))
                in_time = await self._wait(watcher, self._opened.wire_log.begun.wait())

            if in_time and await self._wait(watcher):
                await self._note_stubborn_server()
                await asyncio.wait([watcher], timeout=EXIT_SECONDS)
            else:
                self.output.ending = f"It hung, and was stopped after {self._timeout:g} seconds."
                self.output.timed_out = True

        self.output.seconds = round(time.monotonic() - began, 3)
        stderr_lines = self._stderr_tail.decode(errors="replace").strip().splitlines()
        if stderr_lines:
            self.output.ending += f" Its standard error ends: {stderr_lines[-1].strip()[:300]}"

    async def _note_stubborn_server(self) -> None:
        """Note whether the client ends a stubborn stdio server, before we kill the client's processes."""
        state = self._opened.server
        if self._opened.scenario.server.is_stubborn and state.children:
            state.notes["left_behind"] = not await happens_soon(state.has_no_children, SHUTDOWN_SECONDS)

    async def _variables(self, stack: AsyncExitStack) -> dict[str, str]:
        """Return the driver protocol's variables. A stdio server is closed by the exit stack."""
        scenario = self._opened.scenario
        token = self._opened.server.bearer_token

        variables = {"MCPYARD_PLAN": json.dumps(scenario.plan)}
        if token is not None:
            variables["MCPYARD_TOKEN"] = token
        if "oauth" in scenario.features:
            variables["MCPYARD_OAUTH"] = "1"
        if "slow-user" in scenario.features:
            variables["MCPYARD_USER_SECONDS"] = str(SLOW_USER_SECONDS)
        if "sse" in scenario.features:
            variables["MCPYARD_TRANSPORT"] = "sse"
        if "stdio" in scenario.features:
            server = stdio_server(self._opened.url, scenario.server, self._opened.server)
            server_command = await stack.enter_async_context(server)
            variables["MCPYARD_TRANSPORT"] = "stdio"
            variables["MCPYARD_SERVER"] = json.dumps(server_command)
        return variables

    @asynccontextmanager
    async def _started(self, variables: dict[str, str]) -> AsyncIterator[asyncio.Task[None]]:
        """Start the process, and give the task that reads its output until it exits."""
        try:
            process = await asyncio.create_subprocess_exec(
                *self._command,
                self._opened.url,
                env=os.environ | variables,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=PIPE,
                limit=MAX_OUTPUT_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            what = f"The client command {self._command[0]!r} can't start: {error.strerror}."
            raise InputError(Problem(what, "Give a program and its arguments after `--`.")) from None

        watcher = asyncio.create_task(self._watch(process))
        try:
            yield watcher
        finally:
            _kill_group(process)
            await asyncio.wait([watcher], timeout=1)  # A daemon that the driver left may hold a pipe open.
            watcher.cancel()

    async def _wait(self, watcher: asyncio.Task[None], *others: Awaitable[object]) -> bool:
        """Wait for the driver's exit, its last line or one of the `others`. Return False on timeout."""
        timer = asyncio.sleep(self._timeout, result="timeout")
        winner = await race(asyncio.shield(watcher), self._output_is_complete.wait(), *others, timer)
        return winner != "timeout"

    async def _watch(self, process: Process) -> None:
        assert process.stdout is not None
        assert process.stderr is not None
        await asyncio.gather(self._read_stdout(process, process.stdout), self._read_stderr(process.stderr))

        status = await process.wait()
        if not self.output.ending:
            self.output.ending = f"It exited with status {status}."

    async def _read_stdout(self, process: Process, stdout: asyncio.StreamReader) -> None:
        """Read the driver's lines, and kill a driver that prints too much."""
        if await self._read_lines(stdout):
            return

        self.output.ending = f"It printed more than {MAX_OUTPUT_BYTES // 2**20} MiB."
        _kill_group(process)
        self._output_is_complete.set()
        while await stdout.read(MAX_OUTPUT_BYTES):  # asyncio closes a pipe only once it is read to its end.
            pass

    async def _read_lines(self, stdout: asyncio.StreamReader) -> bool:
        """Read to the end of stdout and return True, or return False once there is too much."""
        size = 0
        while size <= MAX_OUTPUT_BYTES:
            try:
                text = await stdout.readline()
            except ValueError:  # One line is over the limit by itself.
                return False
            if not text:
                return True
            size += len(text)
            self._keep_line(_parse_line(text))
        return False

    def _keep_line(self, line: Json) -> None:
        """Keep a line of the driver protocol. Any other is the client's logging."""
        reports_a_step = isinstance(line.get("tools"), list) or "result" in line or "error" in line
        if reports_a_step:
            self.output.lines.append(line)
        elif "can" in line:
            self.output.about = line

        if len(self.output.lines) >= len(self._opened.scenario.steps):
            self._output_is_complete.set()

    async def _read_stderr(self, stderr: asyncio.StreamReader) -> None:
        while data := await stderr.read(2**16):
            self._stderr_tail = (self._stderr_tail + data)[-KEPT_STDERR_BYTES:]


def _parse_line(text: bytes) -> Json:
    """Return the JSON object on a line, or an empty one. An `error` that is null counts as absent."""
    if not text.lstrip().startswith(b"{"):
        return {}
    try:
        line: Json = json.loads(text)
    except (ValueError, RecursionError):
        return {}

    if line.get("error") is None:
        line.pop("error", None)
    return line


def _kill_group(process: Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
