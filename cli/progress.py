"""A job's lines, and in a terminal a bar under them with the running score."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from mcpyard.cli.display import Display
from mcpyard.cli.numbers import counted
from mcpyard.reports.job_observer import JobObserver
from mcpyard.reports.run_index import Summary
from mcpyard.results import Result


@contextmanager
def progress_bar(display: Display, description: str) -> Iterator[Callable[[int, int], None]]:
    """Keep a bar under the output, in a terminal. Give a function that takes the done and total counts."""
    bar = _new_bar(display)
    row = bar.add_task(description, total=None)
    with nullcontext() if bar.disable else bar:
        yield lambda done, total: bar.update(row, completed=done, total=total)


def _new_bar(display: Display) -> Progress:
    return Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
        console=display.console,
        transient=True,
        disable=display.as_json or not display.console.is_terminal,
    )


class JobDisplay(JobObserver):
    """Prints what a job does."""

    def __init__(self, display: Display) -> None:
        self.folder: Path | None = None
        self._display = display
        self._bar = _new_bar(display)
        self._row = self._bar.add_task("")
        self._scores: dict[str, tuple[float, int]] = {}
        """For each task, the sum of its scores and their number."""
        self._sum_of_means = 0.0
        self._errors = 0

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
        """Add an episode to the bar, which shows the mean of the tasks' means, as the final score is."""
        if score is None:
            self._errors += 1
        else:
            total, count = self._scores.get(task, (0.0, 0))
            if count > 0:
                self._sum_of_means -= total / count
            self._scores[task] = (total + score, count + 1)
            self._sum_of_means += (total + score) / (count + 1)

        mean = "none"
        if self._scores:
            mean = f"{abs(self._sum_of_means) / len(self._scores):.3f}"  # Rounding must not show as -0.000.
        self._bar.update(self._row, advance=1, description=f"score {mean}, {counted(self._errors, 'error')}")
