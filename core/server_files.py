"""Find the files on this machine that a task's foreign servers mount or name."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from mcpyard.grants import Grants
from mcpyard.installations import installation
from mcpyard.sources import ForeignServer, Source, members

_CODE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".sql")
"""Saved checksums cover these files. `--resume` compares all the others too."""


def foreign_servers(source: Source) -> list[ForeignServer]:
    """Return the foreign servers among a task's environments."""
    return [member for _, member in members(source) if isinstance(member, ForeignServer)]


def find_program(word: str, folder: Path) -> str:
    """Return a program's path: from the task's folder if the word has a slash, and from PATH if not."""
    if "/" in word:
        return os.path.normpath(folder / word)
    return shutil.which(word) or word


def server_grants(server: ForeignServer, folder: Path) -> Grants:
    """Return what a server's sandbox gets: its mounts, its world, and its program's installation or image."""
    mounts = [folder / name for name in server.mounts]
    if server.world:
        mounts.append(folder / server.world)
    mounts += fixture_folders(server, folder)
    if not server.image:
        program = find_program(server.command[0].replace("{here}", str(folder)), folder)
        mounts += installation(Path(program))
    return Grants(mounts=tuple(dict.fromkeys(mounts)), image=server.image)


def fixture_folders(source: Source, folder: Path) -> list[Path]:
    """Return the seeds of Seahaven worlds, which their servers read and no agent may."""
    paths = [folder / server.world / "fixtures" for server in foreign_servers(source) if server.world]
    return [path for path in paths if path.is_dir()]


def server_paths(source: Source, folder: Path) -> list[Path]:
    """Return what the servers mount or name, apart from installed packages and folders that hold the task."""
    home = folder.resolve()
    found = []
    for server in foreign_servers(source):
        for name in _named_paths(server):
            path = Path(os.path.normpath(home / name))
            # Unlike Path.exists, this doesn't raise for a word that is too long to be a path.
            if _belongs_to_server(path, home) and os.path.exists(path):  # noqa: PTH110
                found.append(path.resolve())
    return list(dict.fromkeys(found))


def server_digests(paths: list[Path]) -> Iterator[bytes]:
    """Yield the hash of each file among the paths, and of each code file in the folders among them."""
    for path in paths:
        for file in [path] if path.is_file() else _code_under(path):
            with suppress(OSError):
                status = file.stat()
                yield _digest(file, status.st_mtime_ns, status.st_size)


def _named_paths(server: ForeignServer) -> list[str]:
    """Return a server's mounts, its world, each path after `{here}`, and its program's relative path."""
    names = [*server.mounts, server.world]
    for word in (*server.command, *server.env.values()):
        names.append(word.partition("{here}/")[2])
    if server.command:
        program = server.command[0]
        if "/" in program and not program.startswith(("/", "{")):
            names.append(program)
    return [name for name in names if name]


def _belongs_to_server(path: Path, home: Path) -> bool:
    """Return whether a path neither holds the task's folder nor lies in an installation beside it."""
    if home.is_relative_to(path):
        return False
    places = [place for place in (path, *path.parents) if not home.is_relative_to(place)]
    return not any(map(_is_installation, places))


def _is_installation(path: Path) -> bool:
    """Return whether a folder holds installed packages, which are too many to hash and hold no secret."""
    if path.name in ("node_modules", "site-packages") or path == Path("/usr"):
        return True
    return any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110


def _code_under(root: Path) -> Iterator[Path]:
    """Yield the code files under a folder, in a fixed order, without hidden folders and installations."""
    for place, folders, names in os.walk(root):
        visible = [name for name in folders if not name.startswith(".")]
        folders[:] = sorted(name for name in visible if not _is_installation(Path(place, name)))
        for name in sorted(names):
            if name.endswith(_CODE_SUFFIXES) and Path(place, name).is_file():
                yield Path(place, name)


@lru_cache(100_000)
def _digest(path: Path, *_version: int) -> bytes:
    """Return a file's hash, cached by its time and size, because many tasks share one server."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
