"""Keep tasks and runs out of sandboxes: refuse an agent's mount that holds one, and cover the rest."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from weakref import WeakValueDictionary

from mcpyard.errors import InputError, Problem
from mcpyard.files import RUNS
from mcpyard.runner.sandboxes.host_files import base_python, installed_packages, outermost, python_files
from mcpyard.runner.sandboxes.mount_listing import FileId, MountListing, file_id
from mcpyard.sandboxing import Role
from mcpyard.task import Task

_TASK_FILE = "a file of a task that is loaded"
_SERVER_FILE = "a file of a task's server"
_OUTPUT = "the run's output"
_MAX_NAMED = 5


class MountGuard:
    """Knows what one run's sandboxes must not see. It walks each mount once."""

    def __init__(
        self, tasks: Iterable[Task] = (), output: Path | None = None, hidden: Iterable[Path] = ()
    ) -> None:
        """Guard the tasks' files, the `output`, which need not exist yet, and the `hidden` paths."""
        self._output = output
        self._task_files = set(hidden)
        self._server_paths: set[Path] = set()
        self._benchmark_folders: set[Path] = set()
        self._tasks: WeakValueDictionary[int, Task] = WeakValueDictionary()
        self._listings: dict[Path, MountListing] = {}
        self._covers: dict[tuple[Role, tuple[Path, ...]], list[Path]] = {}
        for task in tasks:
            self.hide(task)

    @property
    def hidden(self) -> list[Path]:
        """The tasks' files and the output."""
        outputs = [] if self._output is None else [self._output]
        return [*self._task_files, *outputs]

    def hide(self, task: Task) -> None:
        """Guard one more task. Every episode calls this, so a repeat costs one look-up."""
        if id(task) in self._tasks:
            return
        self._tasks[id(task)] = task
        self._benchmark_folders.update(task.manifest.benchmark_folders)
        files = task.manifest.hidden
        server_paths = task.manifest.server_paths
        if self._task_files.issuperset(files) and self._server_paths.issuperset(server_paths):
            return
        self._task_files.update(files)
        self._server_paths.update(server_paths)
        self._covers.clear()

    def listings(self, mounts: Iterable[Path]) -> list[MountListing]:
        """Return a listing of each mount that lies in no other, and isn't part of the system."""
        roots = [root for root in outermost(mount.resolve() for mount in mounts) if root not in base_python()]
        for root in roots:
            if root not in self._listings:
                self._listings[root] = MountListing(root)
        return [self._listings[root] for root in roots]

    def check(self, mounts: Sequence[Path]) -> None:
        """Raise `InputError` for each of an agent's mounts that can't be shown whole."""
        if not mounts:
            return
        named = {file_id(mount) for mount in mounts}
        secrets = dict.fromkeys(self._server_files(named), _SERVER_FILE)
        secrets |= dict.fromkeys(_with_contents(self._task_files), _TASK_FILE)
        if self._output is not None:
            secrets[self._output] = _OUTPUT

        problems = []
        for listing in self.listings(mounts):
            found = _find(secrets, listing, with_links=True)
            for place, kind in listing.giveaways.items():
                found.setdefault(place, kind)
            if found:
                problems.append(_refusal(listing, found))
        if problems:
            raise InputError(*problems)

    def hidden_from(self, role: Role, mounts: tuple[Path, ...]) -> tuple[Path, ...]:
        """Return the paths to cover wherever they would show: in the mounts, or in the system's folders."""
        hidden = [RUNS, *self.hidden]
        if role == "server":
            return self._hidden_from_server(hidden, mounts)

        hidden += [*self._benchmark_folders, *self._benchmark_copies(mounts)]
        if not mounts:
            return tuple(hidden)
        if (role, mounts) not in self._covers:
            self._covers[role, mounts] = self._agent_covers(mounts)
        return (*hidden, *self._covers[role, mounts])

    def _hidden_from_server(self, hidden: list[Path], mounts: tuple[Path, ...]) -> tuple[Path, ...]:
        if not mounts:
            return tuple(hidden)
        if ("server", mounts) not in self._covers:
            self._covers["server", mounts] = self._server_covers(hidden, mounts)
        return tuple(self._covers["server", mounts])

    def _benchmark_copies(self, mounts: tuple[Path, ...]) -> list[Path]:
        """Return every package that is named as one of a benchmark's is. Any version of it holds answers."""
        copies = []
        for folder in self._benchmark_folders:
            if not (folder / "__init__.py").is_file():
                continue
            copies += installed_packages(folder.name)
            for listing in self.listings(mounts):
                copies += listing.packages.get(folder.name, [])
        return copies

    def _agent_covers(self, mounts: tuple[Path, ...]) -> list[Path]:
        covers = []
        for listing in self.listings(mounts):
            covers += [*listing.histories, *listing.copies]
        return covers

    def _server_covers(self, hidden: list[Path], mounts: tuple[Path, ...]) -> list[Path]:
        """Return what an agent's mount would be refused for, since a stored task must keep working.

        What the task mounts by name stays, as does a repository with no task in it: the server may need them.
        """
        covers = list(hidden)
        for listing in self.listings(mounts):
            found = list(_find(dict.fromkeys(hidden, ""), listing, with_links=False))
            if listing.root not in python_files():  # bubblewrap shows those to the agent itself.
                found += listing.giveaways
            covers += [*found, *listing.copies]
            for history in listing.histories:
                if any(place.is_relative_to(history.parent) and place.exists() for place in found):
                    covers.append(history)
        return [path for path in covers if path.resolve() not in mounts]

    def _server_files(self, named: set[FileId | None]) -> Iterator[Path]:
        """Yield the servers' own code and data, apart from what the user has mounted by name."""
        for path in self._server_paths:
            for file in _with_contents([path]):
                if named.isdisjoint(_ids_between(file, path)):
                    yield file


def _ids_between(file: Path, top: Path) -> list[FileId | None]:
    """Return the identity of a file, and of each folder above it up to `top`."""
    return [file_id(path) for path in (file, *file.parents) if path.is_relative_to(top)]


def _with_contents(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each path that exists, and all that is in it apart from installed packages."""
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110
            continue
        yield path
        for folder, folders, names in os.walk(path):
            folders[:] = [name for name in folders if name not in ("node_modules", "site-packages")]
            files = [Path(folder, name) for name in names]
            yield from (file for file in files if not file.is_symlink())


def _find(secrets: dict[Path, str], listing: MountListing, *, with_links: bool) -> dict[Path, str]:
    """Return each place at which a mount shows one of the secrets, or would once it exists."""
    covered = {*listing.histories, *listing.copies}
    folder_ids: dict[Path, FileId | None] = {}
    found = {}
    for secret, kind in secrets.items():
        real = Path(os.path.realpath(secret))
        places: list[Path] = []
        if identity := file_id(real):
            places += map(Path, listing.places.get(identity, ()))
            if with_links:
                places += map(Path, listing.links_to.get(identity, ()))

        # The walk misses what doesn't exist yet, and what lies in a folder that can be entered but not read.
        for folder in real.parents:
            if folder not in folder_ids:
                folder_ids[folder] = file_id(folder)
            if identity := folder_ids[folder]:
                places += [place / real.relative_to(folder) for place in listing.places.get(identity, ())]

        for place in places:
            if covered.isdisjoint((place, *place.parents)):
                found[place] = kind
    return found


def _refusal(listing: MountListing, found: dict[Path, str]) -> Problem:
    """Return what is wrong with a mount, and which of its parts could be mounted in its place."""
    root = listing.root
    if root in found:
        return Problem(f"can't be shown to the agent: it is {found[root]}.", "Leave it out.", _short(root))

    # One example for each entry of the mount, since a run alone has many parts.
    examples: dict[str, str] = {}
    for place in sorted(found):
        examples.setdefault(place.relative_to(root).parts[0], f"{_short(place)} ({found[place]})")
    named = list(examples.values())[:_MAX_NAMED]
    if len(examples) > _MAX_NAMED:
        named.append("and more")

    parts = [path for path in sorted(root.glob("[!.]*")) if path.name not in examples]
    options = [f"--mount {shlex.quote(_short(part))}" for part in parts[:_MAX_NAMED]]
    fix = "Move that out, or mount only what the agent needs"
    if options:
        fix += f", as in {' '.join(options)}"
    fix += ". The files that its command names are mounted for it."
    return Problem(f"can't be shown to the agent: it holds {', '.join(named)}.", fix, _short(root))


def _short(path: Path) -> str:
    """Return a path from the working folder, if it lies there."""
    if path.is_relative_to(Path.cwd()):
        return str(path.relative_to(Path.cwd()))
    return str(path)
