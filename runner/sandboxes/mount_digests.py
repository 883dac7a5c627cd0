"""Hash every byte that mounts show, to tell whether they are the same later, or on another machine."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mcpyard.runner.sandboxes.mount_listing import MountListing

_UNCHECKED_BYTECODE = b"\x01\0\0\0"
"""The flags of a .pyc file that Python runs without a look at its source (PEP 552)."""
_CHUNK_BYTES = 2**20


def shown_entries(listing: MountListing, covered: frozenset[str]) -> Iterator[tuple[str, int]]:
    """Yield the path and mode of each entry that counts, in a fixed order."""
    skipped: set[str] = set()
    for path in sorted(listing.entries):  # A folder comes before all that is in it.
        if path in covered or path.rpartition("/")[0] in skipped:
            skipped.add(path)
        elif not _is_bytecode_cache(path, listing.entries[path]):
            yield path, listing.entries[path]


def mount_digest(listing: MountListing, covered: frozenset[str]) -> str:
    """Return a hash of a mount's names, contents and links. Where the mount lies is no part of it.

    The hash is fast, and a mount may hold a password, so it must not be saved as it is.
    """
    digest = hashlib.sha256()
    start = len(str(listing.root))
    for path, mode in shown_entries(listing, covered):
        # Whether a folder is there counts only through what is in it, as in Git.
        if not stat.S_ISDIR(mode):
            kind = stat.S_IFMT(mode) | mode & stat.S_IXUSR
            digest.update(b"%b\0%d\0%b" % (os.fsencode(path[start:]), kind, _content_digest(path, mode)))
    return digest.hexdigest()


def changed_since(listing: MountListing, covered: frozenset[str], moment: float) -> list[Path]:
    """Return the files that were written after a moment, or else the folders, where a removal shows."""
    files: list[Path] = []
    folders: list[Path] = []
    for path, mode in shown_entries(listing, covered):
        with suppress(OSError):
            if os.lstat(path).st_ctime > moment:
                (folders if stat.S_ISDIR(mode) else files).append(Path(path))
    return files or folders


def _content_digest(path: str, mode: int) -> bytes:
    digest = hashlib.sha256()
    with suppress(OSError):  # What we can't read, a sandbox can't either.
        if stat.S_ISLNK(mode):
            digest.update(os.fsencode(os.readlink(path)))  # noqa: PTH115
        elif stat.S_ISREG(mode):
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                while chunk := file.read(_CHUNK_BYTES):
                    digest.update(chunk)
    return digest.digest()


def _is_bytecode_cache(path: str, mode: int) -> bool:
    """Return whether an entry is `__pycache__`, or a file there that Python checks against its source."""
    folder, _, name = path.rpartition("/")
    if stat.S_ISDIR(mode):
        return name == "__pycache__"
    if not (stat.S_ISREG(mode) and folder.endswith("/__pycache__") and name.endswith(".pyc")):
        return False
    with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        header = file.read(8)
        return header[2:4] == b"\r\n" and header[4:] != _UNCHECKED_BYTECODE
    return False
