"""Where a task came from: the folder that its paths start at, and the file that its errors point into."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from mcpyard.documents import Document, located_error
from mcpyard.errors import InputError, Mistake, Where


class Part(NamedTuple):
    """One of the many tasks of a file: a line of JSON Lines, or an instance of a family."""

    name: str
    line: int
    files: tuple[Path, ...] = ()
    """The code and the data that made the task."""


@dataclass(frozen=True)
class Origin:
    """The origin of a task and of its copies. It is no part of the task's value."""

    document: Document | None = None
    """None for a task that was made in memory."""
    working_folder: Path = field(default_factory=Path.cwd)
    """The working folder at the time when the task was made."""
    changed_keys: frozenset[str] = frozenset()
    """The keys that copying has replaced, which the file no longer describes."""
    part: Part | None = None
    """Which of the file's tasks this is. None if the file is one task."""

    def of_part(self, part: Part) -> Self:
        """Return the origin of one of this file's tasks."""
        return replace(self, part=part)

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
        if self.part is not None:
            return f"{self.document.path}:{self.part.name}"
        return str(self.document.path)

    def line(self, where: Where) -> int | None:
        """Return the line of a place in the task file, if there is a file."""
        if self.document is None:
            return None
        if self.part is not None:
            return self.part.line
        return self.document.line(where)

    def error(self, name: str, mistakes: Iterable[Mistake]) -> InputError:
        """Return an error that says where each mistake of the named task is."""
        if self.document is None:
            return located_error(mistakes, self.location(name), self.line)

        if self.part is not None:
            error = located_error(mistakes, str(self.document.path), self.line)
            return _with_prefix(error, f"in {self.part.name!r:.300}: ")

        error = self.document.error(mistakes)
        if name == self.document.path.stem:
            return error
        return _with_prefix(error, f"in its copy {name!r}: ")


def _with_prefix(error: InputError, prefix: str) -> InputError:
    return InputError(*(problem._replace(what=prefix + problem.what) for problem in error.problems))


_default: ContextVar[Origin | None] = ContextVar("default_origin", default=None)


@contextmanager
def default_origin(origin: Origin) -> Iterator[None]:
    """Give an origin to the tasks that are made in memory in this block, such as a family's."""
    token = _default.set(origin)
    try:
        yield
    finally:
        _default.reset(token)


def origin_in_memory() -> Origin:
    """Return the origin of a task that is made in memory now."""
    return _default.get() or Origin()
