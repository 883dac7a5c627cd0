"""What the console starts from: a task, or an environment that has no task yet."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcpyard.errors import InputError, Problem
from mcpyard.plain_values import plain_keys
from mcpyard.sources import bundled_environments
from mcpyard.task import Task
from mcpyard.task_files import BUNDLED_TASKS, load_task

NO_PROMPT = "(There is no prompt yet.)"
_SETUP_KEYS = (
    "environment",
    "seed",
    "generate",
    "seed_hash",
    "clock",
    "tools",
    "wait",
    "limits",
    "faults",
    "user",
    "event",
)


@dataclass(frozen=True)
class PlayStart:
    """The task that is played, and the folder in which new tasks are saved."""

    task: Task
    folder: Path
    has_checks: bool
    """False if the task only stands in for an environment."""

    def setup_keys(self) -> dict[str, Any]:
        """Return the keys that a new task inherits: all that the agent meets, with paths from `folder`."""
        given = self.task.given_keys()
        keys = {key: given[key] for key in _SETUP_KEYS if given.get(key) is not None}
        if self.task.opening is not None and self.task.opening.tools is not None:
            keys["opening"] = {"tools": self.task.opening.tools}
        if self.task.folder.resolve() != self.folder.resolve():
            self._anchor_paths(keys)
        return plain_keys(keys, self.folder)

    def _anchor_paths(self, keys: dict[str, Any]) -> None:
        """Make the paths among the keys absolute, so that they can start at another folder."""
        if isinstance(self.task.seed, str):
            keys["seed"] = (self.task.folder / self.task.seed).absolute()
        if self.task.environment_file is not None:
            keys["environment"] = self.task.environment_file
        if self.task.user is not None and self.task.user.file is not None:
            keys["user"]["file"] = (self.task.folder / self.task.user.file).absolute()


def load_start(argument: str, seed: Path | None = None, generate: int | None = None) -> PlayStart:
    """Return what the argument of `play` names, or raise `InputError`."""
    path = Path(argument)
    is_bundled_environment = argument in bundled_environments() and not path.exists()
    if is_bundled_environment or argument.endswith(".py"):
        return _bare_environment(argument, seed, generate)

    if seed is not None or generate is not None:
        what = "is a task, which has its own seed."
        raise InputError(Problem(what, "Name its environment, or drop --seed and --generate.", argument))
    task = load_task(argument)
    if task.is_benchmark:
        what = "belongs to a benchmark with a grader of its own, so no task can be drafted from it."
        raise InputError(Problem(what, "Use `mcpyard serve` to try it.", argument))

    collection = Path(argument.rpartition(":")[0])  # As in FILE.py:NAME.
    is_installed = task.folder.resolve().is_relative_to(BUNDLED_TASKS.resolve())
    if (path.exists() or collection.is_file()) and not is_installed:
        return PlayStart(task, task.folder, has_checks=True)
    return PlayStart(task, Path(), has_checks=True)


def _bare_environment(argument: str, seed: Path | None, generate: int | None) -> PlayStart:
    keys: dict[str, Any] = {"environment": argument}
    if seed is not None:
        keys["seed"] = seed
    if generate is not None:
        keys["generate"] = {"size": generate}

    path = Path(argument)
    task = Task(name=path.stem, prompt=NO_PROMPT, **keys)
    return PlayStart(task, path.parent, has_checks=False)
