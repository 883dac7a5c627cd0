"""How a job tells of its progress."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from mcpyard.reports.run_index import Summary
from mcpyard.results import Result


class JobObserver:
    """Is told what a job does, and ignores it. The command line's subclass prints it."""

    def planned(self, folder: Path, total: int, done: Sequence[Summary]) -> None:
        """The run has its folder, in which `done` of its `total` episodes are saved."""

    def starting(self) -> AbstractContextManager[None]:
        """Return a context for the time in which the sandboxes start."""
        return nullcontext()

    def running(self) -> AbstractContextManager[None]:
        """Return a context for the time in which episodes run."""
        return nullcontext()

    def result(self, result: Result) -> None:
        """An episode has been saved."""

    def say(self, text: str) -> None:
        """There is a line that a person may want to read."""

    def warn(self, text: str) -> None:
        """There is a line that a person must read."""
