"""Plain processes: no isolation at all. Also the box of every provider that starts as a local command."""

import asyncio
import os
import signal
import site
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, Self

from mcpyard.errors import YardError
from mcpyard.runner.sandboxes.config import SandboxLimits
from mcpyard.runner.sandboxes.fd_passing import GUEST_VARIABLE, FdPassing
from mcpyard.runner.sandboxes.provider import Provider, Spec, describe_missing_limits, guest_command
from mcpyard.waiting import within

STOP_SECONDS = 3.0
INHERITED_VARIABLES = ("PATH", "PYTHONPATH", "LANG", "LD_LIBRARY_PATH", "TMPDIR", "VIRTUAL_ENV")


class ProcessBox:
    """A box whose three standard streams are those of a local command."""

    python = sys.executable
    fault = ""

    def __init__(
        self, process: Process, *, facts: Mapping[str, Any] | None = None, fd_passing: FdPassing | None = None
    ) -> None:
        """Wrap a started command. The default `facts` are its process id, and that no limit holds."""
        assert process.stdin and process.stdout and process.stderr
        if facts is None:
            facts = {"pid": process.pid, "limits": dict.fromkeys(SandboxLimits.model_fields)}

        self.output = process.stdout
        self.log = process.stderr
        self.facts = dict(facts)
        self.fd_passing = fd_passing
        self._process = process
        self._input = process.stdin
        self._killed_by_us = False

    @classmethod
    async def start(
        cls,
        argv: Sequence[str],
        env: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        *,
        facts: Mapping[str, Any] | None = None,
    ) -> Self:
        """Start a command that runs the guest, and return its box."""
        process = await start_guest(argv, env, pass_fds)
        if facts is None:
            return cls(process)  # A subclass may take only the process.
        return cls(process, facts=facts)

    @property
    def killed_by_another(self) -> bool:
        """Whether the command died of a signal that we didn't send."""
        status = self._process.returncode
        return status is not None and status < 0 and not self._killed_by_us

    def write(self, data: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(data)

    async def stop(self) -> None:
        """Close the guest's input, and kill the command if it doesn't then end."""
        self._input.close()
        if self.fd_passing is not None:
            self.fd_passing.close()

        await _wait_briefly(self._process)
        if self._process.returncode is None:
            self._killed_by_us = True
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            await _wait_briefly(self._process)

    async def remove(self) -> None:
        """Do nothing, since the guest removes its scratch folder as it exits."""

    async def is_gone(self) -> bool:
        try:
            os.killpg(self._process.pid, 0)
        except ProcessLookupError:
            return True
        return False


class Processes(Provider):
    """Runs each sandbox as an ordinary process, which can reach all that the runner can."""

    name = "process"
    isolates = False

    async def missing_limits(self) -> str | None:
        return describe_missing_limits(self.name, (), "Use bwrap, Docker or podman for those.")

    async def start(self, spec: Spec) -> ProcessBox:
        env = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        env["PYTHONUSERBASE"] = site.getuserbase()  # HOME is a scratch folder there.
        process, fd_passing = await start_local_guest(spec, guest_command(sys.executable), env)
        return ProcessBox(process, fd_passing=fd_passing)


async def start_guest(argv: Sequence[str], env: Mapping[str, str], pass_fds: Sequence[int] = ()) -> Process:
    """Start a command that runs the guest, with a pipe for each standard stream.

    It gets a session of its own, so that Ctrl-C reaches only the runner, which then stops things in order.
    """
    # The sandbox's programs inherit stderr, and may open it as /dev/stderr. That needs a real pipe, and
    # uvloop's `PIPE` is a socket.
    async with _pipe() as (log, log_end):
        process = await asyncio.create_subprocess_exec(
            *argv, env=env, stdin=PIPE, stdout=PIPE, stderr=log_end, pass_fds=pass_fds, start_new_session=True
        )
    process.stderr = log
    return process


class _PipeProtocol(asyncio.StreamReaderProtocol):
    """Closes the pipe once it is read to its end. uvloop would keep it half open, as it does a socket."""

    def eof_received(self) -> bool:
        super().eof_received()
        return False


@asynccontextmanager
async def _pipe() -> AsyncIterator[tuple[asyncio.StreamReader, int]]:
    """Give a new pipe's reader, and its write end for a child. Leaving closes our copy of the write end."""
    read_end, write_end = os.pipe()
    try:
        reader = asyncio.StreamReader()
        protocol = _PipeProtocol(reader)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, os.fdopen(read_end, "rb"))
        yield reader, write_end
    finally:
        os.close(write_end)


async def start_local_guest(
    spec: Spec, argv: Sequence[str], env: Mapping[str, str], pass_fds: Sequence[int] = ()
) -> tuple[Process, FdPassing | None]:
    """Start a guest that inherits our descriptors. It may pass some back if it runs our own programs."""
    if spec.role not in ("environment", "scripted-agent"):
        return await start_guest(argv, env, pass_fds), None

    fd_passing = FdPassing()
    descriptor = fd_passing.guest_end.fileno()
    try:
        process = await start_guest(argv, {**env, GUEST_VARIABLE: str(descriptor)}, [*pass_fds, descriptor])
    except OSError:
        fd_passing.close()
        raise
    fd_passing.guest_end.close()
    return process, fd_passing


class CommandOutcome(NamedTuple):
    """How a command ended, and what it wrote."""

    status: int | None
    stdout: str
    stderr: str
    """All on one line, for an error message."""


async def run_command(argv: Sequence[str], seconds: float = 120) -> CommandOutcome:
    """Run a provider's own program on this machine. Raise `YardError` if it takes longer than `seconds`."""
    process = await asyncio.create_subprocess_exec(
        *argv, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True
    )
    try:
        stdout, stderr = await within(seconds, process.communicate())
    except TimeoutError:
        raise YardError(f"`{' '.join(argv[:2])}` gave no answer in {seconds:g} seconds.") from None
    finally:
        await terminate(process)

    one_line = " ".join(stderr.decode(errors="replace").split())
    return CommandOutcome(process.returncode, stdout.decode(errors="replace").strip(), one_line)


async def terminate(process: Process) -> None:
    """Ask a process to end if it is still running, and give it a moment to do so."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.terminate()
        await _wait_briefly(process)


async def _wait_briefly(process: Process) -> None:
    with suppress(TimeoutError):
        await within(STOP_SECONDS, process.wait())
