"""Find the folders of mcpyard's own packages."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

CORE_FOLDER = Path(__file__).parent


def package_folder(name: str) -> Path:
    """Return the folder of a subpackage, such as "tasks".

    A wheel puts it inside the core folder, and an editable install leaves it beside that folder.
    """
    spec = find_spec(f"mcpyard.{name}")
    if spec is None or spec.origin is None:  # A sandbox holds only some of the subpackages.
        return CORE_FOLDER / name
    return Path(spec.origin).parent


def package_files(subpackages: Iterable[str]) -> dict[str, Path]:
    """Return the core modules and the files of some subpackages, by their path inside `mcpyard`."""
    files = {path.name: path for path in sorted(CORE_FOLDER.glob("*.py"))}
    for name in subpackages:
        folder = package_folder(name)
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                files[f"{name}/{path.relative_to(folder).as_posix()}"] = path
    return files
