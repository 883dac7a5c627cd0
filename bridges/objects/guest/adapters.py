"""Put a `Benchmark` to work: list its tasks, and have its grader judge an episode's record."""

import hashlib
import importlib.metadata
import importlib.util
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from mcpyard.benchmark import Action, Attempt, Benchmark, BenchmarkTask, Grade, Speech
from mcpyard.bridges.objects.guest.calling import call_tool
from mcpyard.bridges.objects.guest.state import ObjectState
from mcpyard.changes import Change
from mcpyard.deadline import Timer, TooSlow
from mcpyard.errors import YardError, printable, suggest
from mcpyard.objects import ObjectEnvironment

KEPT_SEEDS = 16
GRADE_SECONDS = 120.0
"""CPU time for a benchmark's grader, which may first have to load its own data."""

Events = list[Action | Speech]


class LoadedBenchmark:
    """An adapter, with its tasks by id and the seeds that were used last."""

    def __init__(self, adapter: Benchmark) -> None:
        self._adapter = adapter
        self.environment = lru_cache(KEPT_SEEDS)(self._start)
        self._references: dict[str, list[Change]] = {}

    @cached_property
    def tasks(self) -> dict[str, BenchmarkTask]:
        tasks = {}
        for task in self._adapter.tasks():
            if task.id in tasks:
                raise YardError(f"two of its tasks have the id {task.id!r}.")
            tasks[task.id] = task
        return tasks

    def listing(self) -> dict[str, Any]:
        """Return the tasks, the installed version, and the folders that hold the benchmark."""
        distributions = importlib.metadata.packages_distributions()
        versions = []
        folders = [str(folder) for folder in self._adapter.data_folders]
        for package in self._adapter.packages:
            for name in sorted(set(distributions.get(package, ()))):
                versions.append(f"{name} {importlib.metadata.version(name)}")
            spec = importlib.util.find_spec(package)
            if spec is not None and spec.submodule_search_locations is not None:
                folders += spec.submodule_search_locations
            elif spec is not None and spec.has_location:  # It is one module.
                folders += filter(None, (spec.origin, spec.cached))
        return {"tasks": list(self.tasks.values()), "version": ", ".join(versions), "folders": folders}

    def grade(
        self, task_id: str, turns: list[list[dict[str, Any]]], is_cut_short: bool, limits: dict[str, Any]
    ) -> dict[str, Any]:
        """Play a record on the seed, and return the finding of the benchmark's grader.

        A crash is the episode's failure only if the grader works on the reference. Otherwise it is an error.
        """
        task = self.tasks[task_id]
        replay = RecordReplay(self.environment(task_id), map(_events, turns), limits)
        if task_id not in self._references:
            self._references[task_id] = self._reference(task, limits).state.changes()
        try:
            grade = self._ask_grader(task, replay, is_cut_short)
        except (Exception, TooSlow) as error:
            self._ask_grader(task, self._reference(task, limits))
            return {"crash": printable(f"{type(error).__name__}: {error!s:.1000}")}

        if not 0 <= grade.score <= 1:
            raise YardError(f"its grader gave the score {grade.score!r}, which is not from 0 to 1.")
        found = {
            "score": float(grade.score),
            "reason": printable(grade.reason),
            "scores": {name: bool(value) for name, value in grade.scores.items()},
            "reference": self._references[task_id],
            "changes": replay.state.changes(),
            "outcomes": list(map(_outcomes, replay.turns)),
        }
        return {"value": found}

    def _ask_grader(self, task: BenchmarkTask, replay: "RecordReplay", is_cut_short: bool = False) -> Grade:
        def ask(root: Any) -> Grade:
            timer = Timer(GRADE_SECONDS, "the grader")
            return timer.run(lambda: self._adapter.grade(task, Attempt(root, replay.turns, is_cut_short)))

        return replay.state.look(ask)

    def _start(self, task_id: str) -> ObjectEnvironment:
        if task_id not in self.tasks:
            raise YardError(f"it has no task {task_id!r}. {suggest(task_id, self.tasks):.300}")
        return self._adapter.start(self.tasks[task_id])

    def _reference(self, task: BenchmarkTask, limits: dict[str, Any]) -> "RecordReplay":
        turns: list[Events] = []
        for turn in task.turns:
            turns.append([Speech(turn.say, "user"), *turn.calls, Speech(turn.reply)])
        return RecordReplay(self.environment(task.id), turns, limits)


class RecordReplay:
    """A record's calls, made again on the seed. That gives its final state, and each call's whole result."""

    def __init__(
        self, environment: ObjectEnvironment, turns: Iterable[Events], limits: dict[str, Any]
    ) -> None:
        self.state = ObjectState(environment)
        self._limits = limits
        self.turns = [list(map(self._play, turn)) for turn in turns]

    def _play(self, event: Action | Speech) -> Action | Speech:
        if isinstance(event, Speech):
            return event
        reply = call_tool(self.state, event.tool, event.arguments, self._limits)
        return replace(event, result=reply.text, failed=reply.failed)


def _outcomes(turn: Events) -> list[dict[str, Any]]:
    """Return whether each of a turn's calls failed, and a hash of its result."""
    outcomes = []
    for event in turn:
        if isinstance(event, Action):
            digest = hashlib.sha256(event.result.encode()).hexdigest()[:16]
            outcomes.append({"failed": event.failed, "result": digest})
    return outcomes


def _events(turn: list[dict[str, Any]]) -> Events:
    return [Speech(**event) if "text" in event else Action(**event) for event in turn]
