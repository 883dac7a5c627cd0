"""Tasks for TRL's `GRPOTrainer`."""

import json
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from datasets import Dataset

from mcpyard.bridges.trainers.offers import check_playable, raise_together, system_message, tools_by_turn
from mcpyard.bridges.trainers.rollout import Rollout
from mcpyard.env_server.episode import Episode
from mcpyard.errors import InputError, Mistake, Problem, YardError
from mcpyard.model_log import Message, ToolRequest
from mcpyard.reports.run_recorder import RunRecorder
from mcpyard.results import Result
from mcpyard.task import Task
from mcpyard.task_set import TaskArgument, TaskSet
from mcpyard.tool_schemas import function_tool
from mcpyard.transcript import MESSAGE_LISTING, MESSAGE_TOOL_NOTE

Json = dict[str, Any]

_TRLS_METHODS = ("reset", "get_reward")
_logger = logging.getLogger(__name__)


def grpo_arguments(
    tasks: TaskArgument | Iterable[TaskArgument],
    *,
    split: str | None = None,
    output: str | os.PathLike[str] | None = None,
) -> Json:
    """Return `train_dataset`, `environment_factory` and `reward_funcs`, or raise `InputError`.

    With `output`, each episode is saved to that run folder.
    """
    task_set = TaskSet.chosen(tasks, split)
    setups: dict[str, _Setup] = {}
    rows = []
    problems: list[Problem] = []
    for task in task_set:
        try:
            setup = _setup_of(task, setups)
        except InputError as error:
            problems += error.problems
            continue
        prompt = [
            {"role": "system", "content": setup.instructions},
            {"role": "user", "content": task.full_prompt},
        ]
        rows.append({"prompt": prompt, "task": task.name, "environment": setup.name})
    raise_together(problems)

    recorder = None
    if output is not None:
        recorder = RunRecorder(output)

    def score(completions: list[list[Json]], environments: list[Any], **_: Any) -> list[float | None]:
        """Return each completion's score. TRL leaves a None out of its group's mean."""
        scores = []
        for completion, environment in zip(completions, environments, strict=True):
            result = _replay(environment._task, environment._setup, completion)
            if recorder is not None:
                recorder.save(environment._task, result)
            if result.score is None:
                _logger.warning("%s has no reward: %r", result.task, result.reasons[0])
            scores.append(result.score)
        return scores

    factories = {setup.name: partial(_environment_class(setup), task_set, setup) for setup in setups.values()}
    return {
        "train_dataset": Dataset.from_list(rows),
        "environment_factory": factories,
        "reward_funcs": [score],
    }


class _Setup:
    """The system message and the tools that some tasks share. TRL fixes the tools of each environment."""

    def __init__(self, name: str, task: Task) -> None:
        self.name = name
        self.instructions = system_message(task)
        self.tools, *later_turns = tools_by_turn(task)

        if any(tools != self.tools for tools in later_turns):
            what = "its turns have different tools, and TRL shows the tools only once."
            raise task.error([Mistake(("turn",), what, "Give each turn the same tools, or leave it out.")])
        for tool in self.tools:
            tool_name = tool["function"]["name"]
            if tool_name in _TRLS_METHODS or tool_name.startswith("_"):
                what = f"TRL doesn't take {tool_name!r} as the name of a tool."
                raise task.error([Mistake(("environment",), what, "Rename it, or leave it out of `tools`.")])

        if task.has_user:  # TRL ends a completion at the first message without a call.
            self.instructions += f"\n\n{MESSAGE_TOOL_NOTE}"
            self.tools.append(function_tool(MESSAGE_LISTING))


def _setup_of(task: Task, known: dict[str, _Setup]) -> _Setup:
    """Return a task's setup. Only the first task that has it compiles its seed now."""
    check_playable(task)
    if task.user is not None and task.user.model is not None:
        what = "the reward comes from playing the completion again, and a model would answer differently."
        raise task.error([Mistake(("user", "model"), what, "Script the user, or leave the task out.")])

    turn_tools = [turn.tools for _, turn in task.turns]
    key = repr([task.own_environment, task.tools, turn_tools, task.user_tools, task.wait, task.has_user])
    if key not in known:
        known[key] = _Setup(f"tools-{len(known) + 1}", task)
    return known[key]


class _SchemaTool(dict[str, Any]):
    """A tool that TRL can call, and that a chat template takes as a finished schema.

    For a plain method, the schema would come from type hints, which can't describe a nested object.
    """

    def __init__(self, definition: Json, call: Callable[[str, Json], str]) -> None:
        super().__init__(definition)
        self.__name__: str = definition["function"]["name"]
        self._call = call

    def __call__(self, /, **arguments: Any) -> str:
        return self._call(self.__name__, arguments)


class _TrlEnvironment:
    """Answers one rollout's calls. TRL takes each public method but `reset` to be a tool."""

    _task: Task
    _episode: Episode

    def __init__(self, tasks: TaskSet, setup: _Setup) -> None:
        self._tasks = tasks
        self._setup = setup
        for definition in setup.tools:
            tool = _SchemaTool(definition, self._call)
            setattr(self, tool.__name__, tool)

    def reset(self, task: str, **_: Any) -> None:
        """Start an episode of the task in a dataset's row."""
        self._task = self._tasks.named(task)
        self._episode = Episode(self._task)

    def _call(self, tool: str, arguments: Json) -> str:
        with suppress(YardError):  # It happens again in the replay, which then has no score.
            return self._episode.call(tool, json.dumps(arguments)).text
        return "The episode is over."


def _environment_class(setup: _Setup) -> type[_TrlEnvironment]:
    """Return a class with a method for each tool. TRL finds the names there, and calls the instance's."""
    methods = {tool["function"]["name"]: lambda self: None for tool in setup.tools}
    return type("TaskEnvironment", (_TrlEnvironment,), methods)


def _replay(task: Task, setup: _Setup, completion: list[Json]) -> Result:
    """Play a completion in a fresh episode, and grade that.

    TRL answers a call of an unknown tool by itself, so the live episode would not count it.
    """
    rollout = Rollout(task, "trl", setup.instructions)
    rollout.offer(setup.tools)
    for position, entry in enumerate(completion):
        if entry.get("role") != "assistant":
            continue

        message = Message(entry.get("content") or "")
        for index, call in enumerate(entry.get("tool_calls") or ()):
            function = call.get("function", call)
            arguments = json.dumps(function.get("arguments"))
            message.requests.append(ToolRequest(f"call-{position}-{index}", function["name"], arguments))
        if message.requests:
            rollout.call_tools(message)
        else:
            rollout.reply(message)
    return rollout.result()
