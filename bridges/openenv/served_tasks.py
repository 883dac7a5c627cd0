"""The tasks that a server offers, and how a client chooses one."""

from collections.abc import Sequence
from typing import Any

from mcpyard.bridges.openenv.refusal import RefusedMessage
from mcpyard.errors import suggest
from mcpyard.task import Task

STANDARD_SPLITS = ("train", "validation", "test")
_RESET_KEYS = {"split": str, "index": int, "task": str, "seed": int, "episode_id": str}


class ServedTasks:
    """Tasks by name and by split. Each tag is a split."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.max_request_bytes = max(task.limits.request_bytes for task in tasks)
        self._by_name = {task.name: task for task in tasks}

        self.splits: dict[str, list[Task]] = {}
        for task in tasks:
            for tag in dict.fromkeys(task.tags):
                self.splits.setdefault(tag, []).append(task)
        if self.splits.keys().isdisjoint(STANDARD_SPLITS):
            self.splits["train"] = list(tasks)
        self.splits["all"] = list(tasks)

    def split(self, name: Any) -> list[Task]:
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
        if name not in self._by_name:
            raise RefusedMessage(f"There is no task {name!r:.80}. {suggest(name, self._by_name):.500}")
        return self._by_name[name]


def _check_options(options: dict[str, Any]) -> None:
    for key, value in options.items():
        if key not in _RESET_KEYS:
            raise RefusedMessage(f"`reset` takes no {key!r:.80}. {suggest(key, _RESET_KEYS)}")
        if type(value) is not _RESET_KEYS[key]:
            raise RefusedMessage(f"`{key}` must be of type {_RESET_KEYS[key].__name__}.")
