"""Find the files on this machine that a task's foreign servers mount or name."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path

from mcpyard.grants import Grants
from mcpyard.installations import installation
from mcpyard.sources import ForeignServer, Source, members

_CODE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".sql")
"""In a server's folders, only these files count in a task's checksum. `--resume` compares every file."""
_HERE = "{here}"
"""Stands for the task's folder in a server's command and variables."""


def foreign_servers(source: Source) -> list[ForeignServer]:
    """Return the foreign servers among a task's environments."""
    return [member for _, member in members(source) if isinstance(member, ForeignServer)]


def running_servers(source: Source) -> list[str]:
    """Return the address of each of a task's servers that is already running."""
    return [str(server.running_at) for server in foreign_servers(source) if server.running_at]


def find_program(word: str, folder: Path) -> str:
    """Return a program's path: from the task's folder if the word has a slash, and from PATH if not."""
    if "/" in word:
        return os.path.normpath(folder / word)
    return shutil.which(word) or word


def server_grants(server: ForeignServer, folder: Path) -> Grants:
    """Return the mounts and the image of a server's sandbox.

    Besides the task's `mounts`, a server gets its Seahaven world and, unless it has an image, its programs.
    """
    mounts = [folder / name for name in server.mounts]
    if server.world:
        mounts.append(folder / server.world)
    mounts += fixture_folders(server, folder)
    if not server.image:
        for command in server.commands:
            program = find_program(command[0].replace(_HERE, str(folder)), folder)
            mounts += installation(Path(program))
    return Grants(mounts=tuple(dict.fromkeys(mounts)), hosts=tuple(server.hosts), image=server.image)


def fixture_folders(source: Source, folder: Path) -> list[Path]:
    """Return the seeds of Seahaven worlds, which their servers read and no agent may."""
    paths = [folder / server.world / "fixtures" for server in foreign_servers(source) if server.world]
    return [path for path in paths if path.is_dir()]


def server_paths(source: Source, folder: Path) -> list[Path]:
    """Return the servers' own files and folders, out of those that they mount or name."""
    task_folder = folder.resolve()
    found = []
    for server in foreign_servers(source):
        for name in _named_paths(server):
            path = Path(os.path.normpath(task_folder / name))
            # Unlike Path.exists, this doesn't raise for a word that is too long to be a path.
            if _belongs_to_server(path, task_folder) and os.path.exists(path):  # noqa: PTH110
                found.append(path.resolve())
    return list(dict.fromkeys(found))


def relative_server_paths(source: Source, folder: Path) -> list[Path]:
    """Return what the servers name from the task's folder. A part of an installation stands for all of it."""
    task_folder = folder.resolve()
    found = []
    for server in foreign_servers(source):
        for name in _named_paths(server):
            path = Path(os.path.normpath(task_folder / name))
            if not name.startswith("/") and os.path.exists(path):  # noqa: PTH110
                found.append(_installation_around(path, task_folder) or path)
    return found


def server_digests(paths: list[Path]) -> Iterator[bytes]:
    """Yield the hash of each file among the paths, and of each code file in the folders among them."""
    for path in paths:
        for file in _own_files(path, _CODE_SUFFIXES):
            with suppress(OSError):
                yield _digest(file)


def content_digest(path: Path) -> str:
    """Return one hash of the names and contents of a server's own files at or below a path."""
    digest = hashlib.sha256()
    for file in _own_files(path):
        if file.parent.name != "__pycache__":
            with suppress(OSError):
                digest.update(os.fsencode(file.relative_to(path)) + b"\0" + _digest(file))
    return digest.hexdigest()


def _named_paths(server: ForeignServer) -> list[str]:
    """Return each path that a server's settings give, relative to the task's folder."""
    names = list(server.mounts)
    if server.world:
        names.append(server.world)

    for word in chain(*server.commands, server.env.values()):
        _, _, path = word.partition(f"{_HERE}/")  # As in "--config={here}/server.json".
        if path:
            names.append(path)

    names += [command[0] for command in server.commands if _is_relative_path(command[0])]
    return names


def _is_relative_path(program: str) -> bool:
    """Return whether a program is named as in "bin/server": not bare, absolute or by a placeholder."""
    return "/" in program and not program.startswith(("/", "{"))


def _belongs_to_server(path: Path, task_folder: Path) -> bool:
    """Return whether a path is the server's own. A folder that holds the task isn't, nor is a package."""
    if task_folder.is_relative_to(path):
        return False
    return _installation_around(path, task_folder) is None


def _installation_around(path: Path, task_folder: Path) -> Path | None:
    """Return the folder of installed packages that a path is or lies in, if there is one."""
    for place in (*reversed(path.parents), path):
        # A task may itself lie in an installation, such as /usr. That doesn't make its server a package.
        if not task_folder.is_relative_to(place) and _is_installation(place):
            return place
    return None


def _is_installation(path: Path) -> bool:
    """Return whether a folder holds installed packages, which are too many to hash and hold no secret."""
    if path.name in ("node_modules", "site-packages") or path == Path("/usr"):
        return True
    return any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110


def _own_files(root: Path, suffixes: tuple[str, ...] = ("",)) -> Iterator[Path]:
    """Yield a file itself, or a folder's files in a fixed order, without hidden folders and installations."""
    if root.is_file():
        yield root
        return

    for place, folders, names in os.walk(root):
        # The walk enters only the folders that stay in this list.
        visible = [name for name in folders if not name.startswith(".")]
        folders[:] = sorted(name for name in visible if not _is_installation(Path(place, name)))
        for name in sorted(names):
            if name.endswith(suffixes) and Path(place, name).is_file():
                yield Path(place, name)


def _digest(path: Path) -> bytes:
    status = path.stat()
    return _cached_digest(path, status.st_mtime_ns, status.st_size)


@lru_cache(100_000)
def _cached_digest(path: Path, _modified: int, _size: int) -> bytes:
    """Return a file's hash. Many tasks share one server, so it is cached until the time or size changes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
