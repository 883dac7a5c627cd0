"""Where a task came from: the folder that its paths start at, and the file that its errors point into."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mcpyard.documents import Document, located_error
from mcpyard.errors import InputError, Mistake, Where


@dataclass(frozen=True)
class Origin:
    """The origin of a task and of its copies. It is no part of the task's value."""

    document: Document | None = None
    """None for a task that was made in memory."""
    working_folder: Path = field(default_factory=Path.cwd)
    """The working folder at the time when the task was made."""
    changed_keys: frozenset[str] = frozenset()
    """The keys that copying has replaced, which the file no longer describes."""

    @cached_property
    def file(self) -> Path | None:
        """The absolute path of the task file, if there is one."""
        if self.document is None:
            return None
        return self.working_folder / self.document.path

    @cached_property
    def resolved_file(self) -> Path | None:
        """The task file's path with the links in its folder resolved. Every result needs it."""
        if self.file is None:
            return None
        return self.file.parent.resolve() / self.file.name

    @property
    def folder(self) -> Path:
        """The folder that the task's paths start at, as the user wrote it for as long as that leads there."""
        if self.document is None:
            return self.working_folder
        folder = self.document.path.parent
        if folder.is_absolute() or Path.cwd() == self.working_folder:
            return folder
        return self.working_folder / folder

    def location(self, name: str) -> str:
        """Return what an error calls the task of this name."""
        if self.document is None:
            return f"task {name!r}"
        return str(self.document.path)

    def line(self, where: Where) -> int | None:
        """Return the line of a place in the task file, if there is a file."""
        if self.document is None:
            return None
        return self.document.line(where)

    def error(self, name: str, mistakes: Iterable[Mistake]) -> InputError:
        """Return an error that says where each mistake of the named task is."""
        if self.document is None:
            return located_error(mistakes, self.location(name), self.line)

        error = self.document.error(mistakes)
        if name == self.document.path.stem:
            return error
        prefix = f"in its copy {name!r}: "
        return InputError(*(problem._replace(what=prefix + problem.what) for problem in error.problems))
