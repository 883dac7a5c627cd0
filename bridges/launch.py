"""A foreign server's sandbox: what it may read, its seed files, its process, and helpers beside it."""

import asyncio
import json
import os
import shutil
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcpyard.bridges.tables import MAX_STATE_BYTES, ServerFault, decode
from mcpyard.errors import YardError
from mcpyard.grants import Grants
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import for_image
from mcpyard.runner.sandboxes.sandbox import Process, Sandbox
from mcpyard.sandboxing import image_command
from mcpyard.server_files import fixture_folders, seed_layout
from mcpyard.sources import PLACEHOLDER, ForeignServer, source_files

READ_SECONDS = 60.0

# Empty folders are part of a seed too, and so is that a file is a program.
_FINISH_SEED = """
import os, sys
for path in sys.argv[1:]:
    os.chmod(path, 0o755) if os.path.isfile(path) else os.makedirs(path, exist_ok=True)
"""

_ports_in_use: set[int] = set()
"""Plain processes share this machine's ports, and two episodes must never meet on one."""


class Launch:
    """One start of a server, in a sandbox of its own."""

    process: Process

    def __init__(self, sandbox: Sandbox, server: ForeignServer, folder: Path, port: int) -> None:
        self.sandbox, self.server, self.folder, self.port = sandbox, server, folder, port
        self.state = f"{sandbox.folder}/state"
        self.dial = partial(sandbox.dial, port)
        self.seed_files = _seed_files(server, folder)

    def fill(self, text: str) -> str:
        values = {"here": str(self.folder), "state": self.state, "port": str(self.port)}
        return PLACEHOLDER.sub(lambda match: values[match[1]], text)

    async def start(self, *more_arguments: str, **default_env: str) -> None:
        server, box = self.server, self.sandbox.box
        await self.sandbox.put({f"state/{name}": data for name, data in self.seed_files.items()})
        opened = [f"{self.state}/{name}" for name, opens in seed_layout(server, self.folder) if opens]
        argv = [box.python, "-I", "-S", "-c", _FINISH_SEED, self.state, *opened]
        await self.sandbox.wait(await self.sandbox.spawn(argv))
        argv, cwd = [self.fill(word) for word in server.command], self.state
        if server.image:
            argv, working_folder = image_command(self.sandbox, argv)
            cwd = working_folder or cwd
        else:
            argv[0] = _program(argv[0], self.folder)
        if not argv:
            raise ServerFault("its image has no command, and the task gives none")
        env = {name: self.fill(value) for name, value in (default_env | server.env).items()}
        self.process = await self.sandbox.spawn(
            [*argv, *more_arguments], env, cwd=cwd, max_line=MAX_STATE_BYTES
        )

    async def until_it_listens(self) -> None:
        while not self.process.channel.ended.is_set():
            with suppress(OSError):
                (await self.dial())[1].close()
                return
            await asyncio.sleep(0.05)
        raise ServerFault("it ended before it listened")

    async def discard_output(self) -> None:
        """A server whose log goes unread would block on it."""
        while await self.process.channel.reader.read(2**16):
            pass


@asynccontextmanager
async def launched(runtime: Runtime, server: ForeignServer, folder: Path) -> AsyncIterator[Launch]:
    """The sandbox, ready for `start`."""
    provider = await for_image(runtime.provider) if server.image else runtime.provider
    sandbox = await runtime.resources.start(provider, "server", _grants(server, folder))
    try:
        with ExitStack() as claims:
            port = _fixed_port(server) or _free_port()
            if not provider.isolates:
                if port in _ports_in_use or not _is_free(port):
                    raise YardError(f"Port {port} is in use. Write {{port}} in its place, or use a sandbox.")
                _ports_in_use.add(port)
                claims.callback(_ports_in_use.discard, port)
            yield Launch(sandbox, server, folder, port)
    finally:
        await runtime.resources.release(sandbox)


def _fixed_port(server: ForeignServer) -> int | None:
    return urlsplit(server.url).port if server.url and "{port}" not in server.url else None


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
    return _free_port() if port in _ports_in_use else port


def _is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def _seed_files(server: ForeignServer, folder: Path) -> dict[str, bytes]:
    root = folder / (server.seed.folder or "")
    copied = {path.relative_to(root).as_posix(): path.read_bytes() for path in source_files(server, folder)}
    return copied | {name: text.encode() for name, text in server.seed.files.items()}


def _program(word: str, folder: Path) -> str:
    """A path is from the task's folder, and a bare name is looked up on this machine's PATH."""
    return os.path.normpath(folder / word) if "/" in word else shutil.which(word) or word


def _grants(server: ForeignServer, folder: Path) -> Grants:
    mounts = [folder / name for name in (*server.mounts, *filter(None, [server.world]))]
    mounts += fixture_folders(server, folder)
    if not server.image:
        mounts += _installation(Path(_program(server.command[0].replace("{here}", str(folder)), folder)))
    return Grants(mounts=tuple(dict.fromkeys(mounts)), image=server.image)


def _installation(program: Path) -> Iterator[Path]:
    """A program with the libraries beside its `bin`, and so for its links and its virtual environment."""
    if not program.is_absolute() or not program.exists():
        return
    prefix = program.parent.parent
    if program.parent.name != "bin":
        yield program
    elif prefix not in (Path("/"), Path("/usr")):
        yield from (
            path for name in ("bin", "lib", "lib64", "pyvenv.cfg") if (path := prefix / name).exists()
        )
    if program.is_symlink():
        yield from _installation(Path(os.path.normpath(program.parent / program.readlink())))
    elif (prefix / "pyvenv.cfg").exists() and (python := program.with_name("python")).is_symlink():
        yield from _installation(python) if python.resolve() != program.resolve() else ()


class Helper:
    """A program of ours in the server's sandbox, which answers a JSON line with a JSON line."""

    def __init__(self, process: Process) -> None:
        self._channel = process.channel

    @staticmethod
    def arguments(file_name: str) -> Sequence[str]:
        """It goes as text, so that the sandbox needs none of our files."""
        return "-c", Path(__file__).with_name(file_name).read_text("utf-8")

    async def ask(self, seconds: float | None = READ_SECONDS, /, **request: Any) -> Any:
        self._channel.write(json.dumps(request).encode() + b"\n")
        answer = None
        try:
            async with asyncio.timeout(seconds):
                answer = decode(await self._channel.reader.readuntil())
        except TimeoutError:
            raise ServerFault(f"it gave no answer in {seconds:g} seconds") from None
        except asyncio.LimitOverrunError:
            raise ServerFault(f"it is larger than {MAX_STATE_BYTES >> 20} MiB") from None
        except (EOFError, ValueError):
            raise ServerFault("its process stopped") from None
        finally:
            if answer is None:
                self._channel.close()  # Or the next question would get this one's answer.
        if "ok" not in answer:
            raise ServerFault(answer["error"])
        return answer["ok"]
