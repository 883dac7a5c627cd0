"""Tasks with all of their files, packed for a machine that shares no disk with this one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mcpyard.errors import InputError
from mcpyard.files import write_bytes
from mcpyard.modules import code_beside
from mcpyard.results import source_of
from mcpyard.server_files import seed_folders
from mcpyard.task import Task
from mcpyard.task_files import load_tasks


@dataclass(frozen=True)
class TaskBundle:
    sources: list[str]
    files: dict[str, tuple[bytes | None, int]]
    """By absolute path, the content, or None for a folder, and the mode."""

    @classmethod
    def pack(cls, tasks: Sequence[Task]) -> Self:
        """Pack the tasks. Bundled ones are on every machine already."""
        own = [task for task in tasks if source_of(task).startswith("/")]
        paths = {path for task in own for path in task.files}
        paths |= {
            path for task in own if task.environment_file for path in code_beside(task.environment_file)
        }
        files: dict[str, tuple[bytes | None, int]] = {
            str(path.parent.resolve() / path.name): (path.read_bytes(), path.stat().st_mode & 0o777)
            for path in paths
            if path.is_file()
        }
        roots = {root for task in own for root in seed_folders(task.environment, task.folder)}
        folders = (path for root in roots for path in (root, *root.rglob("*")) if path.is_dir())
        files |= {str(folder.resolve()): (None, 0) for folder in folders}
        return cls([source_of(task) for task in tasks], files)

    def unpack(self, root: str) -> list[Task]:
        """Write the files under an empty folder, and return the tasks."""
        for name, (content, mode) in self.files.items():
            if content is None:
                Path(root + name).mkdir(parents=True, exist_ok=True)
            else:
                write_bytes(Path(root + name), content)
                Path(root + name).chmod(mode | 0o400)
        return load_tasks(root + source if source.startswith("/") else source for source in self.sources)


def at_original_paths(error: InputError, root: str) -> InputError:
    """Return the error with each file named as it is on the machine that packed it."""
    return InputError(*(problem._replace(file=problem.file.removeprefix(root)) for problem in error.problems))
