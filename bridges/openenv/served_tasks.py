"""The tasks that a server offers, and how a client chooses one."""

from collections.abc import Sequence
from typing import Any

from mcpyard.bridges.openenv.refusal import RefusedMessage
from mcpyard.errors import suggest
from mcpyard.suites import WHOLE_SUITE
from mcpyard.task import Task
from mcpyard.task_set import TaskSet
from mcpyard.task_sources import Entry

STANDARD_SPLITS = ("train", "validation", "test")
_RESET_KEYS = {"split": str, "index": int, "task": str, "seed": int, "episode_id": str}


class ServedTasks:
    """Tasks by name and by split. Each split of a suite is one, and so is each tag."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = TaskSet.of(tasks)
        self.max_request_bytes = max(task.limits.request_bytes for task in self._tasks.representatives)

        members: dict[str, list[Entry]] = {}
        suite_splits = set(self._tasks.split_of.values())
        for entry in self._tasks.entries:
            names = [tag for tag in dict.fromkeys(entry.tags) if tag not in suite_splits]
            if entry.name in self._tasks.split_of:
                names.append(self._tasks.split_of[entry.name])
            for name in names:
                members.setdefault(name, []).append(entry)

        self.splits = {name: self._tasks.only(entries) for name, entries in members.items()}
        if suite_splits <= {WHOLE_SUITE} and self.splits.keys().isdisjoint(STANDARD_SPLITS):
            self.splits["train"] = self._tasks
        self.splits["all"] = self._tasks

    def split(self, name: Any) -> TaskSet:
        """Return the tasks of the split that a client has named."""
        if not isinstance(name, str) or name not in self.splits:
            raise RefusedMessage(f"There is no split {name!r:.80}. {suggest(str(name), self.splits)}")
        return self.splits[name]

    def choose(self, options: dict[str, Any]) -> Task:
        """Return the task that the options of a `reset` ask for. The default is the first."""
        given = {key: value for key, value in options.items() if value is not None}
        _check_options(given)
        if "task" in given:
            return self._named(given["task"])

        tasks = self.split(given.get("split", "all"))
        index: int = given.get("index", given.get("seed", 0) % len(tasks))
        if not 0 <= index < len(tasks):
            raise RefusedMessage(f"`index` must be from 0 to {len(tasks) - 1}.")
        return tasks[index]

    def _named(self, name: str) -> Task:
        if name not in self._tasks.by_name:
            raise RefusedMessage(f"There is no task {name!r:.80}. {self._tasks.suggest(name):.500}")
        return self._tasks.named(name)


def _check_options(options: dict[str, Any]) -> None:
    for key, value in options.items():
        if key not in _RESET_KEYS:
            raise RefusedMessage(f"`reset` takes no {key!r:.80}. {suggest(key, _RESET_KEYS)}")
        if type(value) is not _RESET_KEYS[key]:
            raise RefusedMessage(f"`{key}` must be of type {_RESET_KEYS[key].__name__}.")
