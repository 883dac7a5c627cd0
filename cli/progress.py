"""A job's lines, and in a terminal a bar under them with the running score."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from mcpyard.cli.display import Display
from mcpyard.cli.numbers import range_of
from mcpyard.cli.text import counted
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


@dataclass
class _TaskTotals:
    """The running totals of one task's episodes."""

    episodes: int = 0
    errors: int = 0
    points: float = 0.0

    @property
    def low(self) -> float:
        return self.points / max(self.episodes, 1)

    @property
    def high(self) -> float:
        return (self.points + self.errors) / max(self.episodes, 1)


class RunningScore:
    """The mean of the tasks' means, as the final score is, over the episodes that have ended.

    Adding an episode takes the same time however many there are.
    """

    def __init__(self) -> None:
        self._tasks: dict[str, _TaskTotals] = {}
        self._sum_of_lows = 0.0
        self._sum_of_highs = 0.0
        self._errors = 0

    def add(self, task: str, score: float | None) -> None:
        """Count an episode. One with no score is an error."""
        totals = self._tasks.setdefault(task, _TaskTotals())
        self._sum_of_lows -= totals.low
        self._sum_of_highs -= totals.high

        totals.episodes += 1
        if score is None:
            totals.errors += 1
            self._errors += 1
        else:
            totals.points += score

        self._sum_of_lows += totals.low
        self._sum_of_highs += totals.high

    def describe(self) -> str:
        """Return the score, which with errors is a range, and the number of errors."""
        low = abs(self._sum_of_lows) / len(self._tasks)  # Rounding must not show as -0.000.
        high = abs(self._sum_of_highs) / len(self._tasks)
        return f"score {range_of((low, high))}, {counted(self._errors, 'error')}"


class JobDisplay(JobObserver):
    """Prints what a job does."""

    def __init__(self, display: Display) -> None:
        self.folder: Path | None = None
        self._display = display
        self._bar = _new_bar(display)
        self._row = self._bar.add_task("")
        self._score = RunningScore()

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
        self._score.add(task, score)
        self._bar.update(self._row, advance=1, description=self._score.describe())
