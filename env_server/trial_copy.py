"""Run a user's code as a new sandbox would: from a copy of its files, with empty folders around it."""

import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from mcpyard.listings import list_program

_PREFIX = "mcpyard-trial-"
_TRIAL_FOLDER = re.compile(rf"""[^\s'"]*/{_PREFIX}\w+/(code/)?""")


@contextmanager
def trial_copy(file: Path) -> Iterator[Path]:
    """Copy a Python file with what goes into its sandbox, and give the copy's path.

    Meanwhile, the process's working, home and temporary folders are all one new folder, which holds `code`.
    """
    files = list_program(file.resolve()).sandbox_files()
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        for relative_path, content in files.items():
            path = folder / "code" / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

        with _living_in(folder):
            yield folder / "code" / file.resolve().name


def without_trial_folder(text: str) -> str:
    """Return text whose paths start at the user's code, and not at a folder that differs for each copy."""
    return _TRIAL_FOLDER.sub("", text)


@contextmanager
def _living_in(folder: Path) -> Iterator[None]:
    """Make a folder the working, home and temporary one. Afterwards, restore every environment variable."""
    variables = dict(os.environ)
    temporary_folder = tempfile.tempdir
    os.environ.update(HOME=str(folder), TMPDIR=str(folder))
    tempfile.tempdir = str(folder)
    try:
        with chdir(folder):
            yield
    finally:
        tempfile.tempdir = temporary_folder
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)


class FileWatch:
    """Finds the files through which one call passes data to a later one, by Python's audit events."""

    def __init__(self) -> None:
        self.carriers: list[Path] = []
        """The files that a call has read as an earlier call left them."""
        self._written: set[Path] = set()
        self._versions_before: dict[Path, tuple[int, int] | None] = {}

    @contextmanager
    def one_call(self) -> Iterator[None]:
        """Watch the files that are opened in this block."""
        self._versions_before = {}
        watches = _active_watches()
        watches.append(self)
        try:
            yield
        finally:
            watches.remove(self)
        for path, before in self._versions_before.items():
            if _version(path) not in (before, None):
                self._written.add(path)

    def opening(self, file: Any, flags: int) -> None:
        """Note that a file is about to be opened, with the flags of `os.open`."""
        if isinstance(file, int):
            return
        path = Path(os.fsdecode(file)).absolute()
        version = self._versions_before.setdefault(path, _version(path))
        if flags & os.O_TRUNC or version is None:
            self._written.discard(path)
        elif path in self._written and not flags & os.O_WRONLY:
            self.carriers.append(path)


@cache
def _active_watches() -> list[FileWatch]:
    """Return the list of watches that get events. The first use adds the hook, which can't be removed."""
    watches: list[FileWatch] = []

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        for watch in watches:
            if event == "open":
                watch.opening(arguments[0], arguments[2])
            elif event == "os.rename":
                watch.opening(arguments[1], os.O_WRONLY | os.O_TRUNC)
            elif event == "sqlite3.connect":
                watch.opening(arguments[0], os.O_RDWR)

    sys.addaudithook(audit)
    return watches


def _version(path: Path) -> tuple[int, int] | None:
    """Return what changes when a file is written, or None if there is no such file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return status.st_mtime_ns, status.st_size
