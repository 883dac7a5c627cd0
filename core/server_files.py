"""The files on this machine that belong to a task's foreign servers."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from mcpyard.sources import ForeignServer, Source, members

CODE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".sql")


def fixture_folders(source: Source, folder: Path) -> list[Path]:
    """The seeds of Seahaven worlds, which their servers read and no agent may."""
    worlds = [server.world for server in _servers(source) if server.world]
    return [path for world in worlds if (path := folder / world / "fixtures").is_dir()]


def server_paths(source: Source, folder: Path) -> list[Path]:
    """What they mount or name, apart from installed packages and from folders that hold the task itself."""
    found, home = [], folder.resolve()
    for server in _servers(source):
        words = [word.partition("{here}/")[2] for word in (*server.command, *server.env.values())]
        program = [word for word in server.command[:1] if "/" in word and not word.startswith(("/", "{"))]
        for name in filter(None, (*server.mounts, server.world, *words, *program)):
            path = Path(os.path.normpath(home / name))
            apart = [place for place in (path, *path.parents) if not home.is_relative_to(place)]
            is_own = apart and not any(map(_is_installation, apart))
            found += [path.resolve()] if is_own and os.path.exists(path) else []  # noqa: PTH110
    return list(dict.fromkeys(found))


def server_digests(paths: list[Path]) -> Iterator[bytes]:
    for path in _server_code(paths):
        with suppress(OSError):
            facts = path.stat()
            yield _digest(path, facts.st_mtime_ns, facts.st_size)


@lru_cache(100_000)
def _digest(path: Path, *_version: int) -> bytes:
    """Many tasks share one server."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _server_code(paths: list[Path]) -> Iterator[Path]:
    """Each file of `server_paths`, and the code in each folder."""
    for path in paths:
        yield from [path] if path.is_file() else ()
        for place, folders, names in os.walk(path):
            folders[:] = sorted(n for n in folders if n[0] != "." and not _is_installation(Path(place, n)))
            files = (Path(place, name) for name in sorted(names) if name.endswith(CODE_SUFFIXES))
            yield from filter(Path.is_file, files)


def seed_folders(source: Source, folder: Path) -> list[Path]:
    return [folder / server.seed.folder for server in _servers(source) if server.seed.folder is not None]


def seed_layout(source: Source, folder: Path) -> Iterator[tuple[str, bool]]:
    """The name of each entry of their seed folders, and whether it is a folder or a program."""
    for root in seed_folders(source, folder):
        for path in sorted(root.rglob("*")):
            if path.exists():
                yield path.relative_to(root).as_posix(), bool(path.stat().st_mode & 0o100)


def _servers(source: Source) -> list[ForeignServer]:
    return [member for _, member in members(source) if isinstance(member, ForeignServer)]


def _is_installation(path: Path) -> bool:
    marks = (os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110
    return path.name in ("node_modules", "site-packages") or path == Path("/usr") or any(marks)
