"""Find the files that an agent's command needs, so that the user doesn't have to mount them."""

import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mcpyard.installations import installation

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
"""A sandbox has its own, and this machine's would break a container's."""
_NEVER_MOUNTED = ("/etc", "/dev", "/proc", "/sys")
_SANDBOX_PATH = os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin", "/usr/bin", "/bin"])


@dataclass(frozen=True)
class CommandFiles:
    """What the words of a command stand for on this machine."""

    argv: list[str]
    """The command, with the full path for each file that a sandbox would not find otherwise."""
    mounts: list[Path]
    system_files: list[Path]
    """The named files that lie in the system's folders."""
    left_out: list[str]
    """The folders and private files that it names. Only `--mount` grants those."""

    @classmethod
    def of(cls, command: Sequence[str], *, has_image: bool) -> Self:
        """Look up a command's words. With an image, a bare program or an absolute path is the image's."""
        argv = list(command)
        if not has_image:
            argv[0] = _program_path(argv[0])

        found: list[Path] = []
        left_out = []
        for index, word in enumerate(argv):
            name = word.partition("=")[2] if word.startswith("-") else word
            is_in_image = has_image and name.startswith("/")
            is_bare_program = index == 0 and "/" not in name
            # Unlike Path.exists, this doesn't raise for a word that is too long to be a path.
            if is_in_image or is_bare_program or not os.path.exists(name):  # noqa: PTH110
                continue

            path = Path(os.path.normpath(Path(name).absolute()))
            if path.is_file() and _is_a_program(path, index):
                found += [path, *installation(path, only_python=True)]
            elif path.is_file() and not _is_private(path):
                found.append(path)
            else:
                left_out.append(name)
                continue
            if name.startswith("../"):  # The working folder may not exist inside.
                argv[index] = word.removesuffix(name) + str(path)

        found = [path for path in dict.fromkeys(found) if not _lies_in(path, _NEVER_MOUNTED)]
        mounts = [path for path in found if not _lies_in(path, _SYSTEM_FOLDERS)]
        system_files = [path for path in found if path not in mounts and path.is_file()]
        return cls(argv, _without_nested(mounts), system_files, left_out)

    def system_hashes(self) -> dict[str, str]:
        """Return a hash of each system file. No mount holds them, so nothing else would notice a change."""
        hashes = {}
        for path in self.system_files:
            with suppress(OSError), path.open("rb") as file:
                hashes[f"file {path.resolve()}"] = hashlib.file_digest(file, "sha256").hexdigest()
        return hashes


def _program_path(word: str) -> str:
    """Return the path of a program that is on the user's PATH and not on a sandbox's, or else the word."""
    if "/" in word or shutil.which(word, path=_SANDBOX_PATH):
        return word
    return shutil.which(word) or word


def _is_a_program(path: Path, index: int) -> bool:
    """Return whether a word is the command's program, or one in a venv, as in `env .venv/bin/python`."""
    is_in_venv = path.parent.name == "bin" and (path.parent.parent / "pyvenv.cfg").is_file()
    return index == 0 or is_in_venv


def _is_private(path: Path) -> bool:
    """Return whether a file is hidden, as `.env` is, or is closed to readers whom a new file would admit."""
    real = path.resolve()
    for place in (path, real):
        below_working_folder = Path(os.path.relpath(place)).parts
        if any(part.startswith(".") and part != ".." for part in below_working_folder):
            return True

    umask = os.umask(0o077)  # Setting it is the only way to read it.
    os.umask(umask)
    usual_readers = (stat.S_IRGRP | stat.S_IROTH) & ~umask
    return usual_readers != 0 and real.stat().st_mode & usual_readers == 0


def _lies_in(path: Path, folders: Sequence[str]) -> bool:
    """Return whether a path is in one of the folders. A project under /usr/src is still the user's."""
    working_folder = Path.cwd()
    for folder in folders:
        if path.is_relative_to(folder):
            is_in_project = working_folder.is_relative_to(folder) and path.is_relative_to(working_folder)
            return not is_in_project
    return False


def _without_nested(paths: list[Path]) -> list[Path]:
    return [path for path in paths if set(paths).isdisjoint(path.parents)]
