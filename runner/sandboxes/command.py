"""Any command that starts a Python elsewhere, such as `ssh HOST python3`, as a sandbox."""

import asyncio
import json
import os
from asyncio.subprocess import Process
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mcpyard.errors import Notify, PermanentError, YardError
from mcpyard.packages import package_files
from mcpyard.runner.sandboxes import command_boot, host_files
from mcpyard.runner.sandboxes.config import Config, SandboxLimits
from mcpyard.runner.sandboxes.process import INHERITED_VARIABLES, STOP_SECONDS, ProcessBox, start_guest
from mcpyard.runner.sandboxes.provider import (
    Provider,
    Spec,
    describe_missing_limits,
    guest_source,
    ignore_message,
)
from mcpyard.sandboxing import START_SECONDS, Sandbox
from mcpyard.waiting import within

MAX_MOUNT_BYTES = 64 * 2**20

# ssh hands its words to a shell and kubectl doesn't, so no quoting of `-c CODE` suits both.
# These options need no quoting. With -i, Python reads the code from its input.
_PYTHON_OPTIONS = ("-I", "-S", "-q", "-i")
_GREETING = command_boot.GREETING.encode()


class CommandBox(ProcessBox):
    """The user's command, with a Python at its far end."""

    is_blame_unclear = True
    """ssh can end with the same status for a lost connection as for a guest that the agent has killed."""

    def __init__(self, process: Process) -> None:
        super().__init__(process, facts={"limits": dict.fromkeys(SandboxLimits.model_fields)})
        self._is_stopping = False

    async def boot(self) -> None:
        """Have the Python run the guest, or else stop the command and raise `YardError`."""
        self.write(_boot_line())
        try:
            self.python = await within(START_SECONDS, self._read_greetings())
        except (EOFError, TimeoutError, ValueError, asyncio.LimitOverrunError):
            await self.stop()
            complaint = await self._complaint()
            fix = (
                "It must start Python 3.8 or later, and pass on all three standard streams with no terminal."
            )
            raise YardError(f"no Python answered the command. {fix} {complaint}".strip()) from None

    async def stop(self) -> None:
        # A command may exit with 0 after a cut connection, so its status alone can't tell.
        if self.output.at_eof() and not self._is_stopping:
            self.fault = "The command that leads to it ended early."
        self._is_stopping = True

        await super().stop()
        status = self._process.returncode
        if self._killed_by_us:
            self.fault = "The command that leads to it stopped answering."
        elif status != 0:
            self.fault = f"The command that leads to it ended with status {status}."

    async def _read_greetings(self) -> str:
        """Skip any login message and Python's prompt, and return the interpreter's path."""
        for stream in (self.output, self.log):
            await stream.readuntil(_GREETING)
            python = json.loads(await stream.readline())
        return str(python)

    async def _complaint(self) -> str:
        """Return the end of what a stopped command wrote to standard error, on one line."""
        with suppress(TimeoutError):  # A helper of the command's may be holding the stream open.
            data = await within(STOP_SECONDS, self.log.read())
            return " ".join(data[-1000:].decode(errors="replace").split())
        return ""


class RemoteCommand(Provider):
    """Runs each sandbox in the Python that the config's `[command]` starts."""

    name = "command"
    has_our_paths = False

    def __init__(self, config: Config | None = None, notify: Notify = ignore_message) -> None:
        super().__init__(config, notify)
        self.isolates = self.config.command.isolates

    async def unavailable(self) -> str | None:
        if not self.config.command.python:
            return 'it is not set up. Give the config a [command] with python = ["ssh", "HOST", "python3"].'
        try:
            box = await self._connect()
        except YardError as error:
            return str(error)
        await box.stop()
        return None

    async def missing_limits(self) -> str | None:
        return describe_missing_limits(self.name, (), "Set them on its machine, or in the command.")

    async def start(self, spec: Spec) -> CommandBox:
        return await self._connect()

    async def furnish(self, spec: Spec, sandbox: Sandbox) -> None:
        """Copy our code, or an agent's mounts, into the scratch folder, where programs start."""
        subpackages = host_files.SUBPACKAGES.get(spec.role)
        if subpackages is not None:
            code = package_files(subpackages)
            await sandbox.put({f"mcpyard/{name}": file.read_bytes() for name, file in code.items()})
        elif spec.role == "agent":
            await _copy_mounts(spec, sandbox)

    async def _connect(self) -> CommandBox:
        argv = [*self.config.command.python, *_PYTHON_OPTIONS]
        try:
            process = await start_guest(argv, os.environ)
        except (OSError, ValueError) as error:
            raise PermanentError(f"the command can't start: {error}.") from None

        box = CommandBox(process)
        await box.boot()
        return box


def _boot_line() -> bytes:
    """Return the boot program as one line, because Python's prompt would swallow any further input."""
    source = Path(command_boot.__file__).read_text("utf-8")
    source += f"\nboot({guest_source()!r}, {list(INHERITED_VARIABLES)!r})"
    return f"exec({source!a})\n".encode()


async def _copy_mounts(spec: Spec, sandbox: Sandbox) -> None:
    files = await asyncio.to_thread(_read_mounts, spec)
    await sandbox.put(files)

    programs = [f"./{name}" for name in files if os.access(name, os.X_OK)]
    if programs:
        await sandbox.wait(await sandbox.spawn(["chmod", "+x", *programs], stdin=False))


def _read_mounts(spec: Spec) -> dict[str, bytes]:
    """Return the mounted files that lie in the working folder, by their path from there."""
    folder = Path.cwd()
    shown = host_files.outermost(spec.grants.mounts)
    covered = set(host_files.paths_to_cover(shown, spec.hidden))

    files: list[Path] = []
    for mount in shown:
        if mount.is_relative_to(folder):
            files += _files_in(mount, covered)
        elif folder.is_relative_to(mount):
            files += _files_in(folder, covered)

    if sum(file.stat().st_size for file in files) > MAX_MOUNT_BYTES:
        what = f"Mounts are copied to a command's sandbox, and these pass {MAX_MOUNT_BYTES >> 20} MiB."
        raise PermanentError(f"{what} Install the agent's Python and packages on that machine.")
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def _files_in(path: Path, covered: set[Path]) -> Iterator[Path]:
    """Yield the plain files at or below a path. No link inside is followed, so nothing else leaves."""
    if path in covered:
        return
    if path.is_file():
        yield path
    elif path.is_dir():
        for entry in sorted(path.iterdir()):
            if not entry.is_symlink():
                yield from _files_in(entry, covered)
