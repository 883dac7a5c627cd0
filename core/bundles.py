"""Pack tasks with their files, for a machine or an image that shares no disk with this one.

`TaskBundle` carries many tasks to another Python process, such as a Ray node.
`portable_task` gives one task as plain files, to put into an image.
"""

import json
import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from mcpyard.errors import InputError, Problem
from mcpyard.files import write_bytes
from mcpyard.listings import one_load
from mcpyard.origins import Origin
from mcpyard.server_files import content_digest, relative_server_paths
from mcpyard.task import Task

MAX_SENT_BYTES = 64 * 2**20
"""The limit on what is sent: for each mount of a server, and for an agent's mounts together."""


class PackedFile(NamedTuple):
    content: bytes
    mode: int


@dataclass
class PackedFiles:
    """Files, folders and symbolic links, each by its absolute path."""

    files: dict[Path, PackedFile] = field(default_factory=dict)
    folders: set[Path] = field(default_factory=set)
    links: dict[Path, str] = field(default_factory=dict)

    def add(self, place: Path, path: Path) -> None:
        """Pack what is at `path`, to be put at `place`. A folder comes without its contents."""
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            self.folders.add(place)
        elif stat.S_ISLNK(mode):
            self.links[place] = os.readlink(path)  # noqa: PTH115  # A Path would tidy the text.
        elif stat.S_ISREG(mode):
            self.files[place] = PackedFile(path.read_bytes(), mode & 0o777)

    def unpack(self, root: str) -> None:
        """Write all under an empty folder. Links come last, so that nothing is written through one."""
        for place in (*self.files, *self.links):
            _under(root, place.parent).mkdir(parents=True, exist_ok=True)
        for folder in self.folders:
            _under(root, folder).mkdir(parents=True, exist_ok=True)
        for place, file in self.files.items():
            write_bytes(_under(root, place), file.content)
            _under(root, place).chmod(file.mode | 0o400)
        for place, target in self.links.items():
            _under(root, place).symlink_to(target)


def is_small_enough(paths: Iterable[Path]) -> bool:
    return sum(path.lstat().st_size for path in paths) <= MAX_SENT_BYTES


class PackedTask(NamedTuple):
    origin: Origin
    keys: dict[str, Any]

    @classmethod
    def of(cls, task: Task) -> "PackedTask":
        return cls(_moved(task.origin, task.folder.resolve()), task.given_keys())

    def unpack(self, root: str) -> Task:
        """Return the task, given the folder under which its files have been written."""
        return Task(_moved(self.origin, _under(root, self.origin.folder)), **self.keys)


@dataclass(frozen=True)
class TaskBundle:
    """Tasks of any origin, with the files of their manifests. A bundle can be pickled."""

    tasks: list[PackedTask]
    files: PackedFiles
    unsent: dict[Path, str]
    """The hash of each server's file or folder that isn't sent. It must be the same on the other machine."""

    @classmethod
    def pack(cls, tasks: Sequence[Task]) -> Self:
        """Pack the tasks. A file that several of them share is read once."""
        files = PackedFiles()
        places: dict[Path, Path] = {}
        for task in tasks:
            files.folders.add(task.folder.resolve())
            places |= task.manifest.places() | _requirements(task)
        for place, path in places.items():
            files.add(place, path.resolve())
        unsent = {path: content_digest(path) for path in _pack_servers(tasks, files)}
        return cls([PackedTask.of(task) for task in tasks], files, unsent)

    def unpack(self, root: str) -> list[Task]:
        """Write the files under an empty folder, and return the tasks, whose checksums are unchanged."""
        for path, digest in self.unsent.items():
            if content_digest(path) != digest:
                fix = "Copy it to the same path on each machine."
                raise InputError(Problem("a server needs it, and it isn't sent.", fix, str(path)))
        self.files.unpack(root)
        with one_load():
            return [task.unpack(root) for task in self.tasks]


def _requirements(task: Task) -> dict[Path, Path]:
    """Return the place and path of each requirements.txt from which an environment's image is built."""
    found = {}
    for name, program in task.manifest.environments.items():
        file = program.file.with_name("requirements.txt")
        if file.is_file():
            place = Path(os.path.normpath(task.folder.resolve() / name))
            found[place.with_name(file.name)] = file
    return found


def _pack_servers(tasks: Sequence[Task], files: PackedFiles) -> set[Path]:
    """Pack what foreign servers name from their tasks' folders, and return their own paths that are left out.

    An installation or a large folder becomes a link to its own path, where the other machine must have it.
    """
    places: set[Path] = set()
    own_paths: set[Path] = set()
    for task in tasks:
        own_paths.update(task.manifest.server_paths)
        for place in relative_server_paths(task.environment, task.folder):
            if task.folder.resolve().is_relative_to(place):
                what = "its server is given the task's whole folder, which is not sent to other machines."
                raise InputError(Problem(what, "Name the server's own files and folders.", task.location))
            places.add(place)

    sent: set[Path] = set()
    for place in places:
        is_inside_another = not places.isdisjoint(place.parents)
        if is_inside_another:
            continue
        real = place.resolve()
        paths = [real, *real.rglob("*")] if real in own_paths else []
        if paths and is_small_enough(paths):
            for path in paths:
                files.add(place / path.relative_to(real), path)
            sent.update(paths)
        else:
            files.links[place] = str(place)
    return own_paths - sent


def with_unpacked_paths(paths: Sequence[Path], root: str) -> list[Path]:
    """Return the paths, and the place of each under `root`. A sent folder may have brought a copy along."""
    return [*paths, *(_under(root, path) for path in paths)]


def at_original_paths(error: InputError, root: str) -> InputError:
    """Return the error with each file named as it is on the machine that packed it."""
    return InputError(*(problem._replace(file=problem.file.removeprefix(root)) for problem in error.problems))


def _under(root: str, path: Path) -> Path:
    return Path(root + str(path))


def _moved(origin: Origin, folder: Path) -> Origin:
    """Return the origin as it would be if the task were in another folder."""
    document = origin.document
    if document is not None:
        document = replace(document, path=folder / document.path.name)
    return replace(origin, document=document, working_folder=folder)


class PortableTask(NamedTuple):
    """One task as files that can be written under any folder."""

    task_file: str
    """The key in `files` that `load_task` takes."""
    files: dict[str, bytes]
    """By relative POSIX path."""


def portable_task(task: Task) -> PortableTask:
    """Return the files from which `load_task` gives the task again, with the same name and checksum.

    A task that is as it was loaded from a file of its own keeps that. Any other is written as NAME.json.
    A foreign server's mounts and empty seed folders are not among the files.
    """
    folder = task.folder.resolve()
    contents = {place: path.read_bytes() for place, path in task.manifest.places().items() if path.is_file()}

    document = task.origin.document
    if document is not None and task.origin.part is None and not task.origin.changed_keys:
        task_file = folder / document.path.name
        contents[task_file] = document.text.encode()
    else:
        task_file = folder / f"{task.name}.json"
        keys = task.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"name"})
        seed_is_in_the_way = task_file in contents
        if seed_is_in_the_way or isinstance(task.seed, dict):
            keys["seed"] = task.seed_data.tables
        contents[task_file] = json.dumps(keys, indent=2).encode()

    root = Path(os.path.commonpath([place.parent for place in contents]))
    files = {place.relative_to(root).as_posix(): content for place, content in contents.items()}
    return PortableTask(task_file.relative_to(root).as_posix(), files)
