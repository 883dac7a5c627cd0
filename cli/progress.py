"""A job's lines, and in a terminal a bar under them with the running score."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from mcpyard.cli.display import Display
from mcpyard.cli.numbers import counted
from mcpyard.reports.job_observer import JobObserver
from mcpyard.reports.run_index import Summary
from mcpyard.results import Result


class JobDisplay(JobObserver):
    """Prints what a job does."""

    def __init__(self, display: Display) -> None:
        self.folder: Path | None = None
        self._display = display
        self._bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}"),
            console=display.console,
            transient=True,
            disable=display.as_json or not display.console.is_terminal,
        )
        self._row = self._bar.add_task("")
        self._sums: dict[str, float] = {}
        self._graded = Counter[str]()
        self._sum_of_means, self._errors = 0.0, 0

    def planned(self, folder: Path, total: int, done: Sequence[Summary]) -> None:
        self.folder = folder
        if done:
            self.say(f"Resuming: {len(done)} of {total} episodes are saved.")
        for row in done:
            self._count(row.task, row.score)
        self._bar.reset(self._row, total=total, completed=len(done))  # Or they would count as speed.

    def say(self, text: str) -> None:
        self._display.say(text)

    def warn(self, text: str) -> None:
        self._display.warn(text)

    def starting(self) -> AbstractContextManager[None]:
        return self._display.working("Starting the sandboxes")

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._bar.disable:
            yield
            return
        with self._bar:
            yield

    def result(self, result: Result) -> None:
        self._count(result.task, result.score)
        self._display.result(result)

    def _count(self, task: str, score: float | None) -> None:
        """Keep the mean of the tasks' means, which is what the final score is."""
        if score is None:
            self._errors += 1
        else:
            before = self._sums.get(task, 0.0)
            self._sum_of_means -= before / max(self._graded[task], 1)
            self._sums[task] = before + score
            self._graded[task] += 1
            self._sum_of_means += self._sums[task] / self._graded[task]
        mean = f"{abs(self._sum_of_means) / len(self._sums):.3f}" if self._sums else "none"
        self._bar.update(self._row, advance=1, description=f"score {mean}, {counted(self._errors, 'error')}")
