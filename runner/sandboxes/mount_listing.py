"""List all that a mount shows, at any depth, and what must be covered in it."""

import os
import re
import stat
import tomllib
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mcpyard.runner.sandboxes.giveaways import MARKING_NAMES, kind_of_file, record_parts
from mcpyard.runner.sandboxes.host_files import CHECKOUT_PARTS

FileId = tuple[int, int]
"""A device and an inode. They are the same through every link, bind mount and spelling of a path."""

_DISTRIBUTION = re.compile(r"mcpyard-\d.*\.(whl|tar\.gz)")


def file_id(path: str | Path) -> FileId | None:
    """Return the identity of what a path leads to, or None if it leads nowhere."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_dev, status.st_ino


class MountListing:
    """One walk through a mount. Links are not followed, since a sandbox shows only the link itself.

    Paths are strings, which keeps a walk through 50,000 files quick.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.entries: dict[str, int] = {}
        """The mode of each file, folder and link, apart from those in histories and copies."""
        self.histories: list[Path] = []
        """Git's folders, and the `.git` files that point to one."""
        self.copies: list[Path] = []
        """The installed copies of mcpyard, each of which holds the bundled tasks."""
        self.packages: dict[str, list[Path]] = defaultdict(list)
        """The folders of Python packages, by name."""
        self.places: dict[FileId, list[str]] = defaultdict(list)
        self.links_to: dict[FileId, list[str]] = defaultdict(list)
        self._marked_folders: list[Path] = []

        pending = [str(root)]
        while pending:
            pending += self._visit(pending.pop())

    @cached_property
    def giveaways(self) -> dict[Path, str]:
        """The tasks, runs and exports in the mount or around it, each with its kind."""
        found: dict[Path, str] = {}
        for folder in self.root.parents:
            for part, kind in record_parts(folder).items():
                if self.root.is_relative_to(part):
                    return {self.root: kind}

        for folder in self._marked_folders:
            found |= record_parts(folder)
        parts = tuple(f"{part}/" for part in found)
        for path, mode in self.entries.items():
            if stat.S_ISREG(mode) and not path.startswith(parts):
                file_kind = kind_of_file(path)
                if file_kind is not None:
                    found[Path(path)] = file_kind
        return found

    def _visit(self, path: str) -> list[str]:
        """Note one entry, and return the paths inside it that are still to be visited."""
        names: list[str] = []
        try:
            status = os.lstat(path)
        except OSError:
            return []
        if stat.S_ISDIR(status.st_mode):
            with suppress(OSError):
                names = os.listdir(path)  # noqa: PTH208

        name = path.rpartition("/")[2]
        if stat.S_ISLNK(status.st_mode):
            if target := file_id(path):
                self.links_to[target].append(path)
        elif name == ".git" or {"HEAD", "objects", "refs"}.issubset(names):
            self.histories.append(Path(path))
            return []
        elif _is_our_package(name, names):
            self.copies.append(Path(path))
            return []
        else:
            self.places[status.st_dev, status.st_ino].append(path)

        self.entries[path] = status.st_mode
        if "__init__.py" in names:
            self.packages[name].append(Path(path))
        if not MARKING_NAMES.isdisjoint(names):
            self._marked_folders.append(Path(path))
        if "pyproject.toml" in names and _is_our_checkout(Path(path)):
            self.copies += [Path(path, name) for name in names if name in CHECKOUT_PARTS]
            names = [name for name in names if name not in CHECKOUT_PARTS]
        return [f"{path}/{name}" for name in names]


def _is_our_package(name: str, names_inside: list[str]) -> bool:
    """Return whether an entry is mcpyard's package, as it is installed or cached, or its wheel or sdist."""
    if name == "mcpyard":
        return "env_server" in names_inside and "__init__.py" in names_inside
    return _DISTRIBUTION.fullmatch(name) is not None


def _is_our_checkout(folder: Path) -> bool:
    project = folder / "pyproject.toml"
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        if project.is_file():
            return bool(tomllib.loads(project.read_text("utf-8"))["project"]["name"] == "mcpyard")
    return False
