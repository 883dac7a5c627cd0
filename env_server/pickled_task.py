"""An episode's task in a pickle. Pickling the `Task` itself would take along the rows of its seed file."""

import pickle
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from mcpyard.documents import Document
from mcpyard.errors import InputError, Problem
from mcpyard.task import Task

MAX_COPIED_FILE_LENGTH = 2**16
"""A longer task file holds a large seed, so a pickle names that file and doesn't copy it."""


@dataclass(frozen=True)
class PickledTask:
    """What it takes to make a task again. The files that the task names must still be there."""

    checksum: str
    source: bytes | Path
    """A pickle of the task's origin and keys, or else the task's file."""

    @classmethod
    def of(cls, task: Task) -> Self:
        origin = task.origin
        is_long = origin.document is not None and len(origin.document.text) > MAX_COPIED_FILE_LENGTH
        if is_long and origin.file is not None and not origin.changed_keys:
            return cls(task.checksum, origin.file)
        return cls(task.checksum, pickle.dumps((origin, task.given_keys())))

    def load(self) -> Task:
        """Return the task, or raise `InputError` if its files are no longer the same."""
        return _load(self)


@lru_cache(64)
def _load(pickled: PickledTask) -> Task:
    """Make the task again. That reads its seed, so the result is cached for the task's other episodes."""
    if isinstance(pickled.source, Path):
        task = Task.of(Document.read(pickled.source))
    else:
        origin, keys = pickle.loads(pickled.source)
        task = Task(origin, **keys)

    if task.checksum != pickled.checksum:
        what = "its files have changed since this episode was pickled."
        raise InputError(Problem(what, "Restore them, or start a new episode.", task.location))
    return task
