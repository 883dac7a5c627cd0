"""The parts of this machine that a local sandbox needs to run our code, and those it must not see."""

import asyncio
import os
import re
import site
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from subprocess import DEVNULL

from mcpyard.packages import CORE_FOLDER, package_folder
from mcpyard.sandboxing import Role

_TASK_KEYS = [
    re.compile(rb"^[^\w\n]{0,20}(?:%b)\s*[=.\]]" % names, re.MULTILINE)
    for names in (b"prompt", b"environment", b"expect|solution|reply|calls|sql|python")
]
_PROGRAMS: dict[Role, str] = {
    "environment": "env_server",
    "scripted-agent": "agent",
}


def code_for(role: Role) -> dict[Path, Path]:
    """The files of mcpyard that a role runs, by their place in the package. Tasks are never among them.

    They go one by one, because an editable install is a tree of links into a checkout that must stay out.
    """
    if role not in _PROGRAMS:
        return {}
    files = {Path(path.name): path for path in (*CORE_FOLDER.glob("*.py"), CORE_FOLDER / "__pycache__")}
    files[Path(_PROGRAMS[role])] = package_folder(_PROGRAMS[role])
    return {place: path.resolve() for place, path in files.items() if path.exists()}


async def precompile(role: Role) -> None:
    """Some installers write no bytecode, and a read-only sandbox would compile the SDK at every start."""
    if role not in _PROGRAMS:
        return
    program = package_folder(_PROGRAMS[role]) / "worker.py"
    if not Path(cache_from_source(str(program))).exists() and os.access(program.parent, os.W_OK):
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-c", f"import mcpyard.{_PROGRAMS[role]}.worker", env=env, stderr=DEVNULL
        )
        await process.wait()


@cache
def site_folders() -> list[Path]:
    """Where our dependencies are installed."""
    listed = [*site.getsitepackages(), site.getusersitepackages()]
    return [Path(entry) for entry in sys.path if entry in listed and Path(entry).is_dir()]


@cache
def python_files() -> list[Path]:
    """This interpreter and its libraries, without whatever else shares a folder with them."""
    prefixes = {
        Path(sys.prefix),
        Path(sys.base_prefix),
        *(hop.parent.parent for hop in _links(Path(sys.executable))),
    }
    parts = [prefix / name for prefix in sorted(prefixes) for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
    return [path for path in parts if path.exists()] + site_folders()


def _links(path: Path) -> Iterator[Path]:
    yield path
    if path.is_symlink():
        yield from _links(Path(os.path.normpath(path.parent / path.readlink())))


@cache
def installed_copies() -> list[Path]:
    """Every copy of mcpyard that a sandbox might come across. Each holds the bundled tasks."""
    roots = {Path("/usr"), Path("/usr/local"), Path(sys.prefix), Path(sys.base_prefix)}
    copies = [copy for root in roots for copy in root.glob("lib*/python3*/*-packages/mcpyard")]
    source = CORE_FOLDER.resolve()
    checkout = [source.parent / name for name in ("tasks", "tests", "docs", "build", ".git")]
    return [CORE_FOLDER, *copies, *(checkout if source.name == "core" else [])]


def outermost(paths: Iterable[Path]) -> list[Path]:
    """Those that exist and lie inside no other."""
    found: dict[Path, None] = {}
    for path in sorted(set(paths)):
        if path.exists() and found.keys().isdisjoint(path.parents):
            found[path] = None
    return list(found)


def covers(shown: Sequence[Path], hidden: Iterable[Path]) -> list[Path]:
    """Every place at which something hidden would show."""
    secrets = {path.resolve() for path in hidden}
    for folder, count in Counter(secret.parent for secret in secrets).items():
        if count > 100 and secrets.issuperset(folder.glob("[!.]*")):  # bubblewrap takes 3,000 covers at most.
            secrets.add(folder)
    real = {place: place.resolve() for place in shown}
    return outermost(
        place / secret.relative_to(real[place])
        for secret in secrets
        for place in shown
        if secret.is_relative_to(real[place])
    )


def answers_in(mounts: Iterable[Path], hidden: Iterable[Path]) -> Iterator[Path]:
    """What else would give a task away: its repository's history, other tasks, and other runs.

    A mount can be a whole home folder, so only its top is looked at.
    """
    folders = {folder for path in hidden if path.is_file() for folder in path.resolve().parents}
    for history in (folder / ".git" for folder in folders):
        with suppress(OSError):
            if history.exists():
                yield history
            if history.is_file():  # In a worktree or a submodule, it says where the history is.
                real = (history.parent / history.read_text().removeprefix("gitdir:").strip()).resolve()
                yield real.parent.parent if real.parent.name == "worktrees" else real
    for path in (path for mount in mounts for top in ("*", "[!.]*/*") for path in mount.glob(top)):
        with suppress(OSError):
            if path.suffix == ".toml" and path.is_file():
                text = path.read_bytes()
                if all(key.search(text) for key in _TASK_KEYS):
                    yield path
            elif (path / "objects/result.json").is_file() or any(path.glob("episodes/*/*/calls.jsonl")):
                yield path


def unnamed(paths: Iterable[Path], mounts: set[Path]) -> Iterator[Path]:
    """As much of `paths` as lies inside a mount, and is not itself one."""
    for path in paths:
        if path in mounts or mounts.isdisjoint(path.parents):
            continue
        if any(path in mount.parents for mount in mounts):
            yield from unnamed(path.iterdir(), mounts)
        else:
            yield path
