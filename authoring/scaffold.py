"""`mcpyard new`: copy a small environment, with a task, a family and a test, into a folder."""

import os
from pathlib import Path

from mcpyard.errors import InputError, Problem
from mcpyard.packages import package_folder

_FIX = "Name another folder."
_GUIDE = "AGENTS.md"
_FILES = ("errands.toml", "notes.py", "seed.json", "test_notes.py", "note_families.py", _GUIDE)


def write_scaffold(folder: Path) -> list[Path]:
    """Write the template's files and return their paths. If any of them exists, write none."""
    templates = package_folder("authoring") / "template"
    contents = {folder / name: (templates / f"{name}.in").read_bytes() for name in _FILES}
    if os.path.lexists(folder / _GUIDE):  # Many projects have their own, which is no reason to refuse.
        del contents[folder / _GUIDE]

    taken = [path for path in contents if path.exists() or path.is_symlink()]
    if taken:
        raise InputError(*(Problem("already exists.", _FIX, str(path)) for path in taken))

    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            path.write_bytes(content)
    except OSError as error:
        raise InputError(Problem(f"can't be made: {error.strerror}.", _FIX, str(folder))) from None
    return list(contents)
