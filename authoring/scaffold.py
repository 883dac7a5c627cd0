"""`mcpyard new`: copy a small environment, with a task, a seed and a test, into a folder."""

from pathlib import Path

from mcpyard.errors import InputError, Problem
from mcpyard.packages import package_folder

_FIX = "Name another folder."


def write_scaffold(folder: Path) -> list[Path]:
    """Write the template's files and return their paths. If any of them exists, write none."""
    templates = sorted((package_folder("authoring") / "template").iterdir())
    contents = {folder / template.name.removesuffix(".in"): template.read_bytes() for template in templates}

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
