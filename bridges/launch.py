"""Start a foreign server: its sandbox, its port, its seed files and its process."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcpyard.bridges.running_server import dial_server
from mcpyard.bridges.tables import MAX_STATE_BYTES, ForeignServerError
from mcpyard.bridges.transports import FailedRequest
from mcpyard.errors import YardError
from mcpyard.listings import SeedEntry
from mcpyard.sandboxing import Process, Sandbox, Sandboxes, image_command
from mcpyard.script import Step
from mcpyard.server_access import with_secrets
from mcpyard.server_files import find_program, server_grants
from mcpyard.sources import PLACEHOLDER, ForeignServer
from mcpyard.streams import Stream
from mcpyard.task import Task

# `Sandbox.put` writes only plain files. This makes the seed's empty folders, and marks its programs.
_FINISH_SEED = """
import os, sys
for path in sys.argv[1:]:
    if os.path.isfile(path):
        os.chmod(path, 0o755)
    else:
        os.makedirs(path, exist_ok=True)
"""

_STATE = "{state}"

_ports_in_use: set[int] = set()
"""Plain processes share this machine's ports, and two episodes must never meet on one."""


@dataclass(frozen=True)
class Launch:
    """One start of a server, in a sandbox of its own that holds the seed files.

    For a server that is already running, the sandbox runs only the commands that seed and read it.
    """

    sandbox: Sandbox
    server: ForeignServer
    task_folder: Path
    clock: datetime
    port: int
    seed_files: Sequence[str]
    """Their names in the state folder."""
    port_reservation: ExitStack
    faults: list[FailedRequest] = field(default_factory=list)
    """What has gone wrong with the server that no agent can have caused."""

    @property
    def state_folder(self) -> str:
        return _state_folder(self.sandbox)

    async def dial(self) -> Stream:
        if self.server.running_at:
            return await dial_server(self.server.running_at)
        return await self.sandbox.dial(self.port)

    async def stop(self) -> None:
        """End all that runs in the sandbox, which completes its log and frees the port."""
        await self.sandbox.stop()
        self.port_reservation.close()

    def fill(self, text: str) -> str:
        """Return the text with `{here}`, `{state}` and `{port}` filled in."""
        values = {"here": str(self.task_folder), "state": self.state_folder, "port": str(self.port)}
        return PLACEHOLDER.sub(lambda match: values[match[1]], text)

    def fill_paths(self, value: Any) -> Any:
        """Return an argument with `{state}` filled in where it begins a path. Other text stays as it is."""
        match value:
            case str() if value.partition("/")[0] == _STATE:
                return self.state_folder + value.removeprefix(_STATE)
            case {"$literal": _}:
                return value
            case dict():
                return {name: self.fill_paths(inner) for name, inner in value.items()}
            case list():
                return [self.fill_paths(inner) for inner in value]
        return value

    def fill_steps(self, steps: Sequence[Step]) -> list[Step]:
        """Return the task's own calls with `{state}` filled in."""
        return [step.model_copy(update={"arguments": self.fill_paths(step.arguments)}) for step in steps]

    async def spawn(self, arguments: Sequence[str] = (), env: Mapping[str, str] | None = None) -> Process:
        """Start the server's command with more arguments. The task's variables override those in `env`."""
        argv = [self.fill(word) for word in self.server.command]
        cwd = self.state_folder
        if self.server.image:
            argv, image_folder = image_command(self.sandbox, argv)
            cwd = image_folder or cwd
        else:
            argv[0] = find_program(argv[0], self.task_folder)
        if not argv:
            raise ForeignServerError("its image has no command, and the task gives none")

        variables = self._variables(env or {})
        return await self.sandbox.spawn([*argv, *arguments], variables, cwd=cwd, max_line=MAX_STATE_BYTES)

    async def run(self, command: Sequence[str]) -> bytes:
        """Run one of the task's commands in `{state}`. Return its output, or raise `ForeignServerError`."""
        argv = [self.fill(word) for word in command]
        if not self.server.image:
            argv[0] = find_program(argv[0], self.task_folder)

        try:
            process = await self.sandbox.spawn(argv, self._variables({}), cwd=self.state_folder, stdin=False)
            try:
                output = await _read_output(process)
                status = await self.sandbox.wait(process)
            finally:
                process.channel.close()
        except OSError as error:
            raise ForeignServerError(f"{command[0]} can't be run: {error}") from None
        if status != 0:
            raise ForeignServerError(f"{command[0]} ended with status {status}")
        return output

    def _variables(self, defaults: Mapping[str, str]) -> dict[str, str]:
        variables = {**defaults, **self.server.env}
        return {name: with_secrets(self.fill(value)) for name, value in variables.items()}

    @asynccontextmanager
    async def listening(self, process: Process) -> AsyncIterator[None]:
        """Wait until an HTTP server accepts connections. Its stdout is discarded, or it would block."""
        discarding = asyncio.create_task(_discard_output(process))
        try:
            while not await self._accepts_connections():
                if process.channel.ended.is_set():
                    raise ForeignServerError("it ended before it listened")
                await asyncio.sleep(0.05)
            yield
        finally:
            discarding.cancel()

    async def _accepts_connections(self) -> bool:
        try:
            _, writer = await self.dial()
        except OSError:
            return False
        writer.close()
        return True


def server_of(task: Task) -> ForeignServer:
    """Return the server of a task that has just that one environment."""
    assert isinstance(task.environment, ForeignServer)
    return task.environment


@asynccontextmanager
async def launched(sandboxes: Sandboxes, task: Task) -> AsyncIterator[Launch]:
    """Start a sandbox for a task's server, and copy the seed files into it."""
    server = server_of(task)
    folder = task.folder.resolve()
    sandbox = await sandboxes.start("server", server_grants(server, folder))
    try:
        with ExitStack() as reservation:
            port = reservation.enter_context(_reserved_port(server, sandbox))
            try:
                seed_files = await _copy_seed(sandbox, task)
            except OSError as error:
                raise YardError(f"The seed could not be copied to the sandbox: {error}") from error
            yield Launch(sandbox, server, folder, task.clock, port, seed_files, reservation)
    finally:
        await sandboxes.release(sandbox)


async def _read_output(process: Process) -> bytes:
    output = bytearray()
    while piece := await process.channel.reader.read(2**16):
        output += piece
        if len(output) > MAX_STATE_BYTES:
            raise ForeignServerError(f"a command printed more than {MAX_STATE_BYTES >> 20} MiB")
    return bytes(output)


async def _discard_output(process: Process) -> None:
    while await process.channel.reader.read(2**16):
        pass


# The seed


def _state_folder(sandbox: Sandbox) -> str:
    return f"{sandbox.folder}/state"


async def _copy_seed(sandbox: Sandbox, task: Task) -> list[str]:
    """Write `seed.folder` and `seed.files` to the state folder, and return the files' names."""
    entries: list[SeedEntry] = []
    for seed_folder in task.manifest.seed_folders:
        entries += seed_folder.entries

    files = {entry.name: entry.path.read_bytes() for entry in entries if entry.is_file}
    files |= {name: text.encode() for name, text in server_of(task).seed.files.items()}
    await sandbox.put({f"state/{name}": content for name, content in files.items()})

    state = _state_folder(sandbox)
    executable = [f"{state}/{entry.name}" for entry in entries if entry.is_executable]
    finishing = await sandbox.spawn([sandbox.python, "-I", "-S", "-c", _FINISH_SEED, state, *executable])
    await sandbox.wait(finishing)
    return list(files)


# The port


@contextmanager
def _reserved_port(server: ForeignServer, sandbox: Sandbox) -> Iterator[int]:
    """Give the port that the server's URL names, or else a free one."""
    port = _fixed_port(server) or _free_port()
    if sandbox.isolated:  # It has a network of its own.
        yield port
        return

    if port in _ports_in_use or not _is_free(port):
        raise YardError(f"Port {port} is in use. Write {{port}} in its place, or use a sandbox.")
    _ports_in_use.add(port)
    try:
        yield port
    finally:
        _ports_in_use.remove(port)


def _fixed_port(server: ForeignServer) -> int | None:
    if server.url is None or server.running_at or "{port}" in server.url:
        return None
    return urlsplit(server.url).port


def _free_port() -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port: int = listener.getsockname()[1]
        if port not in _ports_in_use:
            return port


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
