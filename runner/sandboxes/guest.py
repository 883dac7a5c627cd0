"""The first program in every sandbox. It serves the tunnel on its standard input and output.

When its input ends, as it does however the runner dies, it kills all that it started and exits.
It runs on the standard library of any Python 3.8+, with our modules' source in place of their imports.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import ctypes
import json
import logging
import os
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from mcpyard.open_files import allow_many_open_files
from mcpyard.runner.sandboxes.cpu_wait import CpuWaitMeter
from mcpyard.runner.sandboxes.tunnel import Channel, Tunnel, pump, splice

DIE_WITH_PARENT = "--die-with-parent"

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
SECONDS_FROM_SIGTERM_TO_SIGKILL = 5
MAX_PIPE_BYTES = 2**21
"""More than a pipe can hold, so that one read empties it."""


class PipeReader(asyncio.StreamReader):
    """The reading end of a pipe."""

    pipe: asyncio.ReadTransport

    def finish(self) -> None:
        """End the stream after all that has been written so far."""
        if self.pipe.is_closing():
            return
        with contextlib.suppress(BlockingIOError):  # The pipe is empty.
            self.feed_data(os.read(self.pipe.get_extra_info("pipe").fileno(), MAX_PIPE_BYTES))
        self.pipe.close()


class Guest:
    """Carries out the runner's operations, which are its public methods.

    A channel opens with a method's name. Then come a line with a size, and that many bytes of JSON arguments.
    """

    def __init__(self, stdout: asyncio.StreamWriter) -> None:
        # Episodes share this tunnel. With a limit, one episode could take every channel.
        self.tunnel = Tunnel(stdout.write, self._accept, first_number=2, max_channels=sys.maxsize)
        self.processes: dict[int, asyncio.subprocess.Process] = {}
        self._inputs: dict[int, asyncio.StreamWriter] = {}
        self._outputs: dict[int, PipeReader] = {}
        self._spawns_under_way = 0
        self._meter = CpuWaitMeter()
        self._metering: asyncio.Future[None] | None = None

        self._fd_passing: socket.socket | None = None
        if descriptor := os.environ.pop("MCPYARD_FD_PASSING", ""):
            self._fd_passing = socket.socket(fileno=int(descriptor))

        if sys.platform == "linux":
            self._reaping = asyncio.ensure_future(self._keep_reaping_orphans())

    async def _accept(self, channel: Channel, operation: str) -> None:
        try:
            size = int(await channel.reader.readline())
            arguments = json.loads(await channel.reader.readexactly(size))
            await getattr(self, operation)(channel, **arguments)
        except (OSError, ValueError, EOFError) as error:
            _answer(channel, error=str(error))
        finally:
            channel.close()

    async def _keep_reaping_orphans(self) -> None:
        """Reap dead orphans, each of which would count against the limit on processes for good."""
        while True:
            await asyncio.sleep(0.25)
            if not self._spawns_under_way:  # A child that is not yet listed would look like an orphan.
                with contextlib.suppress(ChildProcessError):
                    self._reap_orphans()

    def _reap_orphans(self) -> None:
        while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            process = self.processes.get(dead.si_pid)
            if process is not None and process.returncode is None:
                return  # asyncio is about to collect its exit status.
            os.waitpid(dead.si_pid, 0)

    async def hello(self, channel: Channel) -> None:
        """Answer with the scratch folder."""
        _answer(channel, folder=str(Path.cwd()))

    async def put(self, channel: Channel, files: dict[str, str]) -> None:
        """Write files, whose contents come in base64."""
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(base64.b64decode(content))
        _answer(channel)

    async def dial(self, channel: Channel, address: str | int) -> None:
        """Join the channel to a loopback port or a Unix socket."""
        if isinstance(address, int):
            reader, writer = await asyncio.open_connection("127.0.0.1", address)
        else:
            reader, writer = await asyncio.open_unix_connection(address)
        _answer(channel)
        await splice(channel, reader, writer)

    async def pass_connection(self, channel: Channel, path: str, ticket: str) -> None:
        """Connect to a Unix socket, and send the connection's descriptor to the runner."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, path)
            self._pass_out(connection, ticket)
        _answer(channel)

    async def pass_listener(self, channel: Channel, ticket: str) -> None:
        """Open a loopback port, and send its descriptor to the runner, which accepts its connections."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._pass_out(listener, ticket)
        _answer(channel)

    def _pass_out(self, passed: socket.socket, ticket: str) -> None:
        assert self._fd_passing is not None
        descriptor = struct.pack("i", passed.fileno())  # Python 3.8 has no `socket.send_fds`.
        self._fd_passing.sendmsg([ticket.encode()], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptor)])

    async def listen(self, channel: Channel, listener: int, port: int) -> None:
        """Open a loopback port, and a channel to the runner for each connection to it."""

        async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            await splice(self.tunnel.open(listener), reader, writer)

        server = await asyncio.start_server(forward, "127.0.0.1", port, backlog=1024)
        _answer(channel, port=server.sockets[0].getsockname()[1])
        await channel.reader.read()
        server.close()

    async def spawn(
        self, channel: Channel, argv: list[str], env: dict[str, str], cwd: str | None, stdin: bool
    ) -> None:
        """Start a process with the channel as its input and output. Closing the channel kills it."""
        its_input, our_input = os.pipe()
        our_output, its_output = os.pipe()
        writer = await _pipe_writer(our_input)
        reader = await _pipe_reader(our_output)

        self._spawns_under_way += 1
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=its_input if stdin else subprocess.DEVNULL,
                stdout=its_output,
                env={**os.environ, **env},
                cwd=cwd,
                start_new_session=True,
            )
        finally:
            self._spawns_under_way -= 1
            os.close(its_input)
            os.close(its_output)
        self.processes[process.pid] = process
        self._inputs[process.pid] = writer
        self._outputs[process.pid] = reader
        _answer(channel, pid=process.pid)

        relaying = asyncio.gather(_relay_output(process, reader, channel), pump(channel.reader, writer))
        exited = asyncio.ensure_future(process.wait())
        closed = asyncio.ensure_future(channel.ended.wait())
        await asyncio.wait([exited, closed], return_when=asyncio.FIRST_COMPLETED)
        _kill_group(process.pid)
        await relaying

    async def wait(self, channel: Channel, pid: int) -> None:
        """Answer with a process's exit status, and end its output, which a daemon may be holding open."""
        status = await self.processes[pid].wait()
        self._outputs[pid].finish()
        _answer(channel, status=status)

    async def cpu_wait(self, channel: Channel) -> None:
        """Answer with the seconds that our programs have waited for a CPU since this was first asked."""
        if self._metering is None:
            self._metering = asyncio.ensure_future(self._meter.run())
        _answer(channel, seconds=self._meter.seconds)

    async def hang_up(self, channel: Channel, pid: int, patience: float) -> None:
        """Close a process's input. If it goes on, send SIGTERM after `patience` seconds, and then SIGKILL."""
        self._inputs[pid].close()
        exited = asyncio.ensure_future(self.processes[pid].wait())

        await asyncio.wait([exited], timeout=patience)
        if not exited.done():
            _kill_group(pid, signal.SIGTERM)
            await asyncio.wait([exited], timeout=SECONDS_FROM_SIGTERM_TO_SIGKILL)
        if not exited.done():
            _kill_group(pid, signal.SIGKILL)
        _answer(channel, status=await exited)


async def _relay_output(
    process: asyncio.subprocess.Process, output: asyncio.StreamReader, channel: Channel
) -> None:
    """Copy a process's output to its channel, and close that once the process has ended."""
    with contextlib.suppress(OSError):
        while data := await output.read(2**16):
            channel.write(data)
            await channel.drain()
        await process.wait()
    channel.close()


def _answer(channel: Channel, **answer: Any) -> None:
    channel.write(json.dumps(answer).encode() + b"\n")


async def _pipe_reader(descriptor: int) -> PipeReader:
    reader = PipeReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    loop = asyncio.get_running_loop()
    reader.pipe, _ = await loop.connect_read_pipe(lambda: protocol, os.fdopen(descriptor, "rb", 0))
    return reader


async def _pipe_writer(descriptor: int) -> asyncio.StreamWriter:
    loop = asyncio.get_running_loop()
    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    transport, _ = await loop.connect_write_pipe(lambda: protocol, os.fdopen(descriptor, "wb", 0))
    return asyncio.StreamWriter(transport, protocol, None, loop)


def _kill_group(pid: int, number: int = signal.SIGKILL) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, number)


def _children() -> list[int]:
    """Return the ids of our child processes. Without /proc, that is none."""
    children = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            after_name = (folder / "stat").read_bytes().rpartition(b")")[2]
            parent = int(after_name.split()[1])
            if parent == os.getpid():
                children.append(int(folder.name))
    return children


def _kill_everything(guest: Guest) -> None:
    for pid, process in guest.processes.items():
        if process.returncode is None:
            _kill_group(pid)

    # On Linux, whatever left its group becomes our child as its parents die.
    while children := _children():
        for pid in children:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


async def _serve(folder: str) -> None:
    """Serve the tunnel until it ends, and then clean up and exit."""
    guest = Guest(await _pipe_writer(1))
    try:
        await guest.tunnel.run(await _pipe_reader(0))
    finally:
        logging.disable()  # asyncio would complain of each child that we reap before it does.
        if os.getpid() != 1:  # For process 1, the kernel does this.
            _kill_everything(guest)
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)


def _set_resource_limits(arguments: list[str]) -> None:
    """Apply arguments such as `NPROC=512`."""
    for argument in arguments:
        kind, _, value = argument.partition("=")
        with contextlib.suppress(ValueError):  # A lower limit is in force.
            resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (int(value), int(value)))


def main() -> None:
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # Our programs can't trace us or open our pipes.
        if DIE_WITH_PARENT in sys.argv:
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    allow_many_open_files()
    _set_resource_limits([argument for argument in sys.argv[1:] if "=" in argument])
    os.umask(0o022)  # A file's mode can be graded, so it must not depend on the host.

    folder = tempfile.mkdtemp(prefix="mcpyard-")
    os.environ["HOME"] = folder
    os.chdir(folder)
    asyncio.run(_serve(folder))


if __name__ == "__main__":
    main()
