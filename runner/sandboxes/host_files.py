"""The parts of this machine that a local sandbox needs to run our code, and those it must not see."""

import asyncio
import os
import site
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from subprocess import DEVNULL

from mcpyard.installations import link_chain, parts_of_prefix
from mcpyard.packages import (
    CORE_FOLDER,
    SANDBOXED_SUBPACKAGES,
    checkout_folder,
    package_files,
    package_folder,
)
from mcpyard.runner.sandboxes.process import terminate
from mcpyard.sandboxing import Role

SUBPACKAGES: dict[Role, tuple[str, ...]] = {
    "environment": SANDBOXED_SUBPACKAGES["environment"],
    "scripted-agent": SANDBOXED_SUBPACKAGES["agent"],
}
_WORKER_PACKAGES: dict[Role, str] = {"environment": "env_server", "scripted-agent": "agent"}
CHECKOUT_PARTS = ("core", "env_server", "authoring", "tasks", "tests", "docs", "examples", "build", ".git")
"""What is covered in a checkout of mcpyard."""
_MAX_COVERS_IN_A_FOLDER = 100


def code_for(role: Role) -> dict[Path, Path]:
    """Return the files of mcpyard that a role runs, with their bytecode, by their place in the package.

    The core modules go one by one, because a wheel has the tasks in their folder. Each mount slows the
    start, so a subpackage goes whole, unless its files are links, which would lead nowhere inside.
    """
    if role not in SUBPACKAGES:
        return {}

    code = {}
    linked = []
    for name in SUBPACKAGES[role]:
        folder = package_folder(name)
        if any(file.is_symlink() for file in folder.rglob("*.py")):
            linked.append(name)
        else:
            code[Path(name)] = folder.resolve()

    for name, file in package_files(linked).items():
        code[Path(name)] = file.resolve()
        bytecode = file.with_name("__pycache__")
        place = Path(name).with_name("__pycache__")
        if place not in code and bytecode.is_dir():
            code[place] = bytecode.resolve()
    return code


async def precompile(role: Role) -> None:
    """Write the bytecode of a role's worker and of all that it imports, if some is missing.

    Some installers write none, and a read-only sandbox would then compile the MCP SDK at every start.
    """
    package = _WORKER_PACKAGES.get(role)
    if package is None:
        return

    # An editable install keeps our bytecode in the checkout, so each of the two can be missing alone.
    sources = [package_folder(package) / "worker.py"]
    sdk = find_spec("mcp")
    if sdk is not None and sdk.origin is not None:
        sources.append(Path(sdk.origin))
    if not any(_needs_compiling(source) for source in sources):
        return

    argv = [sys.executable, "-P", "-c", f"import mcpyard.{package}.worker"]
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    process = await asyncio.create_subprocess_exec(*argv, env=env, stderr=DEVNULL)
    try:
        await process.wait()
    finally:
        await terminate(process)


def _needs_compiling(source: Path) -> bool:
    has_bytecode = Path(cache_from_source(str(source))).exists()
    return not has_bytecode and os.access(source.parent, os.W_OK)


@cache
def site_folders() -> list[Path]:
    """Return the folders in which our dependencies are installed."""
    known = [*site.getsitepackages(), site.getusersitepackages()]
    return [Path(entry) for entry in sys.path if entry in known and Path(entry).is_dir()]


@cache
def python_files() -> list[Path]:
    """Return this interpreter and its libraries, without whatever else shares a folder with them."""
    prefixes = {Path(sys.prefix), Path(sys.base_prefix)}
    for executable in link_chain(Path(sys.executable)):
        prefixes.add(executable.parent.parent)

    parts = []
    for prefix in sorted(prefixes):
        parts += parts_of_prefix(prefix)
    return parts + site_folders()


@cache
def base_python() -> set[Path]:
    """Return the parts of the Python that our virtual environment was made from. They count as the system."""
    if sys.prefix == sys.base_prefix:
        return set()
    return {part.resolve() for part in parts_of_prefix(Path(sys.base_prefix))}


@cache
def installed_packages(name: str) -> list[Path]:
    """Return each package of this name in this Python and the system's folders."""
    packages: list[Path] = []
    for prefix in {"/usr", "/usr/local", sys.prefix, sys.base_prefix}:
        packages += Path(prefix).glob(f"lib*/python3*/*-packages/{name}")
    return packages


@cache
def installed_copies() -> list[Path]:
    """Return the copies of mcpyard in this Python and the system's folders. Each holds the bundled tasks.

    An editable install's finder shows with the other packages, but what it points to is then empty.
    """
    copies = [CORE_FOLDER, *installed_packages("mcpyard")]
    checkout = checkout_folder()
    if checkout is not None:
        copies += [checkout / name for name in CHECKOUT_PARTS]
    return copies


def outermost(paths: Iterable[Path]) -> list[Path]:
    """Return the paths that exist and lie inside none of the others, in order."""
    found: set[Path] = set()
    for path in sorted(set(paths)):
        if path.exists() and found.isdisjoint(path.parents):
            found.add(path)
    return sorted(found)


def paths_to_cover(shown: Sequence[Path], hidden: Iterable[Path]) -> list[Path]:
    """Return every place inside `shown` at which a hidden path, or a copy of mcpyard, would appear."""
    real_hidden = {path.resolve() for path in (*hidden, *installed_copies())}
    real_hidden |= _wholly_hidden_folders(real_hidden)

    covered = []
    for place in shown:
        real_place = place.resolve()
        for path in real_hidden:
            if path.is_relative_to(real_place):
                covered.append(place / path.relative_to(real_place))
    return outermost(covered)


def _wholly_hidden_folders(hidden: set[Path]) -> set[Path]:
    """Return the folders that hold many hidden files and nothing else.

    One cover does for such a folder. That matters because bubblewrap takes about 3,000 at most.
    """
    folders = set()
    for folder, count in Counter(path.parent for path in hidden).items():
        if count > _MAX_COVERS_IN_A_FOLDER and hidden.issuperset(folder.glob("[!.]*")):
            folders.add(folder)
    return folders
