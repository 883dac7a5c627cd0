"""Find the folders of mcpyard's own packages."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

CORE_FOLDER = Path(__file__).parent

SANDBOXED_SUBPACKAGES = {"environment": ("env_server", "gateway", "grader"), "agent": ("agent", "gateway")}
"""Each kind of sandbox's package, and those that it imports. Tasks are never among them."""


def package_folder(name: str) -> Path:
    """Return the folder of a subpackage, such as "tasks".

    A wheel puts it inside the core folder, and an editable install leaves it beside that folder.
    """
    spec = find_spec(f"mcpyard.{name}")
    if spec is None or spec.origin is None:  # A sandbox holds only some of the subpackages.
        return CORE_FOLDER / name
    return Path(spec.origin).parent


def checkout_folder() -> Path | None:
    """Return the checkout that an editable install runs from, or None if a wheel was installed.

    A plain editable install imports from the checkout. A strict one imports from a tree of links into it.
    """
    source_folder = Path(__file__).resolve().parent
    if source_folder.name == "core":
        return source_folder.parent
    return None


def package_files(subpackages: Iterable[str]) -> dict[str, Path]:
    """Return the core modules and the files of some subpackages, by their path inside `mcpyard`."""
    files = {path.name: path for path in sorted(CORE_FOLDER.glob("*.py"))}
    for name in subpackages:
        folder = package_folder(name)
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                files[f"{name}/{path.relative_to(folder).as_posix()}"] = path
    return files
