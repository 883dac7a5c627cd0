"""Find the files that a program on this machine needs in a sandbox."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# conda keeps its time zones and certificates in the prefix too.
_PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "pyvenv.cfg", "share/zoneinfo", "ssl/cacert.pem", "ssl/cert.pem")
_SYSTEM_PREFIXES = (Path("/"), Path("/usr"))
"""Every sandbox has its own."""


def installation(program: Path, *, only_python: bool = False) -> list[Path]:
    """Return a program, what it links to and its interpreter, each with the folders beside its `bin`.

    With `only_python`, those folders are included only for a virtual environment or an installed Python.
    """
    files = _programs_behind(program)
    paths = []
    for file in files:
        prefix = file.parent.parent
        if file.parent.name != "bin" or (only_python and not _is_python_prefix(prefix)):
            paths.append(file)
        elif prefix not in _SYSTEM_PREFIXES:
            paths += parts_of_prefix(prefix)
    return list(dict.fromkeys(paths))


def parts_of_prefix(prefix: Path) -> list[Path]:
    """Return the programs and libraries under a prefix, without whatever else shares the folder."""
    parts = [prefix / name for name in _PARTS_OF_A_PREFIX]
    return [part for part in parts if part.exists()]


def link_chain(path: Path) -> Iterator[Path]:
    """Yield a path that exists, and each one that its chain of links leads through."""
    yield path
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent / path.readlink()))
        if not path.exists():  # The link's `..` crossed another link.
            return
        yield path


def _programs_behind(program: Path) -> list[Path]:
    """Return the files through which a program starts: its links, its `#!` line, and its venv's Python."""
    found: list[Path] = []
    pending = [program]
    while pending:
        path = pending.pop()
        if path in found or not path.is_absolute() or not os.path.isfile(path):  # noqa: PTH113
            continue
        chain = list(link_chain(path))
        found += chain
        pending += _interpreters(chain)
    return found


def _interpreters(chain: list[Path]) -> Iterator[Path]:
    """Yield what runs the program at the end of a chain of links."""
    with suppress(OSError, ValueError), chain[-1].open("rb") as file:
        first_line = file.readline(4096)
        if first_line.startswith(b"#!"):
            for word in first_line[2:].split()[:1]:
                yield Path(os.fsdecode(word))

    for path in chain:
        with suppress(OSError, ValueError):
            for line in (path.parent.parent / "pyvenv.cfg").read_text("utf-8").splitlines():
                key, _, value = line.partition("=")
                if key.strip() == "home":  # A venv that was made with copies has no link to its Python.
                    yield path.with_name("python")
                    yield Path(value.strip(), "python3")


def _is_python_prefix(prefix: Path) -> bool:
    """Return whether a folder has one of the two files by which Python itself finds its prefix."""
    return (prefix / "pyvenv.cfg").is_file() or any(prefix.glob("lib*/python3*/os.py"))
