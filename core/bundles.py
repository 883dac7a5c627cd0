"""Pack tasks with their files, for a machine or an image that shares no disk with this one.

`TaskBundle` carries many tasks to another Python process, such as a Ray node.
`portable_task` gives one task as plain files, to put into an image.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from mcpyard.errors import InputError
from mcpyard.files import write_bytes
from mcpyard.listings import one_load
from mcpyard.origins import Origin
from mcpyard.task import Task


class PackedFile(NamedTuple):
    content: bytes
    mode: int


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
    files: dict[Path, PackedFile]
    """By absolute path."""
    folders: set[Path]
    """Empty folders are part of a server's seed too."""

    @classmethod
    def pack(cls, tasks: Sequence[Task]) -> Self:
        """Pack the tasks. A file that several of them share is read once."""
        packed = []
        places: dict[Path, Path] = {}
        folders = set()
        for task in tasks:
            packed.append(PackedTask.of(task))
            folders.add(task.folder.resolve())
            places |= task.manifest.places()

        files = {}
        for place, path in places.items():
            if path.is_dir():
                folders.add(place)
            else:
                files[place] = PackedFile(path.read_bytes(), path.stat().st_mode & 0o777)
        return cls(packed, files, folders)

    def unpack(self, root: str) -> list[Task]:
        """Write the files under an empty folder, and return the tasks, whose checksums are unchanged."""
        for folder in self.folders:
            _under(root, folder).mkdir(parents=True, exist_ok=True)
        for place, file in self.files.items():
            write_bytes(_under(root, place), file.content)
            _under(root, place).chmod(file.mode | 0o400)

        with one_load():
            return [task.unpack(root) for task in self.tasks]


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
