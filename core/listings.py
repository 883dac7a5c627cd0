"""List the files that go with a Python file, and the entries of a server's seed folder."""

import ast
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mcpyard.family_source import defines_family, syntax_nodes

KeyT = TypeVar("KeyT", bound=Hashable)
T = TypeVar("T")

_IMPORT = re.compile(rb"(?m)^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+(.+))")
_FINDS_OWN_FOLDER = re.compile(rb"\b(__file__|importlib\.resources|from importlib import .*resources)\b")
_cache: ContextVar[dict[Hashable, Any] | None] = ContextVar("load_cache", default=None)


@contextmanager
def one_load() -> Iterator[None]:
    """Let the tasks that are made in this block share what they read from the disk.

    Without that, each task of a folder would list the folder again. The cache ends with the outermost
    block, so a later load sees new and edited files.
    """
    if _cache.get() is not None:
        yield
        return

    token = _cache.set({})
    try:
        yield
    finally:
        _cache.reset(token)


def cached_for_one_load(read: Callable[[KeyT], T]) -> Callable[[KeyT], T]:
    """Decorate a function that reads the disk, so that `one_load` calls it once for each argument."""

    @wraps(read)
    def cached(argument: KeyT) -> T:
        cache = _cache.get()
        if cache is None:
            return read(argument)
        if (read, argument) not in cache:
            cache[read, argument] = read(argument)
        found: T = cache[read, argument]
        return found

    return cached


@dataclass(frozen=True)
class Program:
    """An environment's or a check's Python file, with the files that go with it."""

    file: Path
    beside: tuple[Path, ...]
    """The modules, packages and SQL in its folder. All but unused families go into its sandbox."""
    used: tuple[Path, ...]
    """The file, the SQL and what it imports. Only these count, so editing an agent changes no task."""
    data: tuple[Path, ...]
    """The other files that the used code names. They go into its sandbox, and count too."""

    def sandbox_files(self) -> dict[str, bytes]:
        """Return the content of each file that goes into its sandbox, by the path from its folder."""
        files = {}
        for path in (*self.beside, *self.data):
            content = path.read_bytes()
            # A family holds answers, and a tool that reads files could show them.
            if path in self.used or not defines_family(content):
                files[path.relative_to(self.file.parent).as_posix()] = content
        return files


@cached_for_one_load
def list_program(file: Path) -> Program:
    """Return a Python file with its neighbours. Imports are followed without running any code."""
    if file.parent.name in ("site-packages", "dist-packages"):  # Its neighbours are other people's packages.
        return Program(file, beside=(file,), used=(file,), data=())

    beside = _code_in(file.parent)
    used = dict.fromkeys([file, *(path for path in beside if path.suffix == ".sql")])

    queue = list(used)
    for path in queue:
        imported = _imported_names(path)
        for module, neighbour in _modules_in(file.parent):
            if module in imported and neighbour not in used:
                used[neighbour] = None
                queue.append(neighbour)

    modules = [path for path in used if path.suffix == ".py"]
    data = _named_files(modules).difference(beside)
    return Program(file, beside, tuple(used), tuple(sorted(data)))


def _named_files(modules: list[Path]) -> set[Path]:
    """Return the files whose paths, from a module's folder, are made of whole strings of the modules.

    A string that ends in a slash names all that a folder holds. Code that never asks for its own folder
    names no file.
    """
    sources = [module.read_bytes() for module in modules]
    if not any(_FINDS_OWN_FOLDER.search(source) for source in sources):
        return set()

    names: set[str] = set()
    for source in sources:
        names.update(filter(_is_visible_path, _strings(source)))

    files = set()
    folders = list(dict.fromkeys(module.parent for module in modules))
    visited = {folder.resolve() for folder in folders}
    for folder in folders:
        for name in sorted(names):
            path = folder / name
            with suppress(OSError):  # The string may be too long for a path.
                if path.is_file():
                    files.add(path)
                elif path.is_dir() and name.endswith("/"):
                    files.update(_files_under(path))
                elif path.is_dir() and path.resolve() not in visited:
                    visited.add(path.resolve())
                    folders.append(path)
    return files


def _strings(source: bytes) -> list[str]:
    """Return a module's string literals."""
    nodes = syntax_nodes(source)
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _is_visible_path(name: str) -> bool:
    """Return whether a string is a path that leads down from a folder, to nothing hidden such as `.env`."""
    path = Path(name)
    if path.is_absolute() or not path.parts:
        return False
    return not any(part.startswith(".") or part == "__pycache__" for part in path.parts)


def exists(path: Path) -> bool:
    """Return whether there is anything at a path. Raise `OSError` if that can't be told.

    From Python 3.14, pathlib's own tests answer False for a folder that we may not enter.
    """
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False
    return True


def is_file(path: Path) -> bool:
    """Return whether a path is a file. Like `exists`, raise `OSError` if that can't be told."""
    return exists(path) and path.is_file()


def _files_under(folder: Path) -> list[Path]:
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if _is_visible_path(str(path.relative_to(folder)))]


@cached_for_one_load
def _code_in(folder: Path) -> tuple[Path, ...]:
    """Return the Python and SQL files in a folder and in its packages."""
    paths = list(folder.iterdir())
    for init in folder.glob("*/__init__.py"):
        paths += init.parent.rglob("*")
    return tuple(sorted(path for path in paths if path.suffix in (".py", ".sql") and path.is_file()))


@cached_for_one_load
def _modules_in(folder: Path) -> list[tuple[str, Path]]:
    """Return each code file of a folder, after the top-level name that imports it."""
    return [(path.relative_to(folder).parts[0].removesuffix(".py"), path) for path in _code_in(folder)]


@cached_for_one_load
def _imported_names(file: Path) -> set[str]:
    """Return the name after each `from`, and each word after an `import`, at the start of a line."""
    names: set[str] = set()
    for module, modules in _IMPORT.findall(file.read_bytes()):
        names.update(re.findall(r"\w+", (module or modules).decode(errors="replace")))
    return names


class SeedEntry(NamedTuple):
    """A file or a folder in a server's seed folder."""

    name: str
    """The path from the seed folder."""
    path: Path
    is_file: bool
    is_executable: bool
    """True for a program, and for a folder."""
    size: int


@dataclass(frozen=True)
class SeedFolder:
    """The folder that is copied to a foreign server's `{state}` before each episode."""

    path: Path
    entries: tuple[SeedEntry, ...]
    bad_links: tuple[Path, ...]
    """Symbolic links that lead to a folder or to nothing, and so can't be copied."""

    @property
    def files(self) -> list[SeedEntry]:
        return [entry for entry in self.entries if entry.is_file]


@cached_for_one_load
def list_seed_folder(folder: Path) -> SeedFolder:
    """Return all that a seed folder holds, sorted by path."""
    entries = []
    bad_links = []
    for path in sorted(folder.rglob("*")):
        leads_to_file = path.is_file()
        if path.is_symlink() and not leads_to_file:
            bad_links.append(path)
            continue
        status = path.stat()
        name = path.relative_to(folder).as_posix()
        entries.append(SeedEntry(name, path, leads_to_file, bool(status.st_mode & 0o100), status.st_size))
    return SeedFolder(folder, tuple(entries), tuple(bad_links))
