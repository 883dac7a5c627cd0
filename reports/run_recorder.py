"""Save episodes that someone else plays, such as a trainer, to a run's folder."""

import os
from pathlib import Path

from mcpyard.errors import InputError, Problem
from mcpyard.reports.run_folder import EPISODES, PLAN, RunFolder
from mcpyard.results import Result
from mcpyard.task import Task


class RunRecorder:
    """Adds episodes to a folder that has no plan. Threads and processes may share the folder."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Make the folder, or go on in one that a recorder made. Raise `InputError` for any other."""
        self.path = Path(path).absolute()
        self._last_attempts: dict[str, int] = {}

        fix = "Name a new output folder."
        try:
            is_in_use = self.path.exists() and any(self.path.iterdir())
            if (self.path / PLAN).exists() or (is_in_use and not (self.path / EPISODES).is_dir()):
                raise InputError(Problem("holds something else already.", fix, str(path)))
            (self.path / EPISODES).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(Problem(f"can't be made: {error.strerror}.", fix, str(path))) from None

    def save(self, task: Task, result: Result) -> None:
        """Save a result as the task's next attempt, and give it that number."""
        with RunFolder(self.path).locked(wait=True) as folder:
            self._check_is_same_task(folder, task)
            result.attempt = self._next_attempt(folder, task.name)
            if not result.task_source:  # The task was made in Python.
                result.task_source = folder.keep_task(task)
            folder.save(result)

    def _check_is_same_task(self, folder: RunFolder, task: Task) -> None:
        """Refuse to mix the scores of two tasks that have one name."""
        if folder.has(task.name, 1) and folder.load(task.name, 1).task_checksum != task.checksum:
            what = f"holds episodes of another task that is named {task.name}."
            raise InputError(Problem(what, "Rename the task, or name a new output folder.", str(self.path)))

    def _next_attempt(self, folder: RunFolder, task: str) -> int:
        """Return the task's first attempt that no writer has saved."""
        attempt = self._last_attempts.get(task, 0) + 1
        while folder.has(task, attempt):
            attempt += 1
        self._last_attempts[task] = attempt
        return attempt
