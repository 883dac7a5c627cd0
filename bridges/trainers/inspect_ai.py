"""Tasks for Inspect."""

import json
import os
from collections.abc import Iterable
from typing import Any

from anyio import to_thread
from inspect_ai import Task as InspectTask
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageTool, ChatMessageUser, ModelOutput, get_model
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolCallError, ToolInfo
from inspect_ai.util import LimitExceededError

from mcpyard.bridges.trainers.offers import check_playable, raise_together, system_message
from mcpyard.bridges.trainers.rollout import Rollout
from mcpyard.errors import InputError, Problem
from mcpyard.model_log import Message, ToolRequest
from mcpyard.reports.run_recorder import RunRecorder
from mcpyard.results import Result
from mcpyard.task_set import TaskArgument, TaskSet


def inspect_task(
    tasks: TaskArgument | Iterable[TaskArgument],
    *,
    split: str | None = None,
    output: str | os.PathLike[str] | None = None,
    **options: Any,
) -> InspectTask:
    """Return an Inspect task with a sample for each of ours, or raise `InputError`.

    With `output`, each episode is saved to that run folder. Other options go to Inspect's `Task`.
    """
    task_set = TaskSet.chosen(tasks, split)
    samples = []
    problems: list[Problem] = []
    for task in task_set:
        try:
            check_playable(task)
        except InputError as error:
            problems += error.problems
        metadata = {"family": task.family or task.name, "tags": list(task.tags)}
        samples.append(Sample(task.full_prompt, id=task.name, metadata=metadata))
    raise_together(problems)

    recorder = None
    if output is not None:
        recorder = RunRecorder(output)
    evaluation = _Evaluation(task_set, recorder)

    @solver(name="mcpyard")
    def play() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            await evaluation.play(state)
            return state

        return solve

    @scorer(metrics=[mean(), stderr(cluster="family")], name="mcpyard")
    def grade() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            return _score(await evaluation.finish(state))

        return score

    defaults = {"name": "mcpyard", "fail_on_error": False}
    return InspectTask(dataset=samples, solver=play(), scorer=grade(), **(defaults | options))


class _Evaluation:
    """Plays samples, and holds each episode until it is scored."""

    def __init__(self, tasks: TaskSet, recorder: RunRecorder | None) -> None:
        self._tasks = tasks
        self._recorder = recorder
        self._rollouts: dict[str, Rollout] = {}

    async def play(self, state: TaskState) -> None:
        """Let the model work until the episode is over."""
        task = self._tasks.named(str(state.sample_id))
        instructions = system_message(task)
        rollout = Rollout(task, f"inspect:{state.model}", instructions)
        self._rollouts[state.uuid] = rollout
        try:
            state.messages.insert(0, ChatMessageSystem(content=instructions))
            await _converse(rollout, state)
        except LimitExceededError:
            raise  # Inspect goes on to score the sample.
        except Exception as error:
            rollout.fail(f"{type(error).__name__}: {error}")
            await self.finish(state)
            raise

    async def finish(self, state: TaskState) -> Result:
        """Grade a sample's episode, and save it."""
        rollout = self._rollouts.pop(state.uuid, None)
        if rollout is None:
            what = "This scorer grades only what its own solver has just played."
            raise InputError(Problem(what, "To grade saved episodes again, use `mcpyard regrade`."))

        result = await to_thread.run_sync(rollout.result)
        if self._recorder is not None:
            await to_thread.run_sync(self._recorder.save, rollout.episode.task, result)
        return result


async def _converse(rollout: Rollout, state: TaskState) -> None:
    """Run the model's loop. Inspect's own would keep unknown tools and wrong arguments from the episode."""
    while not rollout.is_over:
        tools = rollout.episode.function_tools
        rollout.offer(tools)
        offered = [ToolInfo.model_validate(tool["function"]) for tool in tools]
        state.output = await get_model().generate(state.messages, offered)
        if state.output.stop_reason == "model_length":  # The context is full, and the text is an error's.
            return

        message = _message(state.output)
        state.messages.append(state.output.message)
        # In a thread, because a user may be a model, which is asked in an event loop of its own.
        if not message.requests:
            answer = await to_thread.run_sync(rollout.reply, message)
            if answer is not None:
                state.messages.append(ChatMessageUser(content=answer))
            continue

        replies = await to_thread.run_sync(rollout.call_tools, message)
        for request, reply in zip(message.requests, replies, strict=True):
            answered = ChatMessageTool(content=reply.text, tool_call_id=request.id, function=request.tool)
            if reply.failed:
                answered.error = ToolCallError("unknown", reply.text)
            state.messages.append(answered)


def _message(output: ModelOutput) -> Message:
    """Return a model's answer as we record it."""
    message = Message(output.message.text, model=output.model, cut_short=output.stop_reason == "max_tokens")
    for call in output.message.tool_calls or ():
        # Inspect gives arguments that it could not parse as {}, which a tool might accept.
        arguments = call.parse_error or json.dumps(call.arguments)
        message.requests.append(ToolRequest(call.id, call.function, arguments))

    usage = output.usage
    if usage is not None:
        message.cached_tokens = usage.input_tokens_cache_read or 0
        message.cache_write_tokens = usage.input_tokens_cache_write or 0
        message.input_tokens = usage.input_tokens + message.cached_tokens + message.cache_write_tokens
        message.output_tokens = usage.output_tokens
        message.reasoning_tokens = usage.reasoning_tokens or 0
    return message


def _score(result: Result) -> Score:
    explanation = "\n".join(result.reasons)
    if result.score is None:
        return Score.unscored(explanation=explanation)
    metadata = {"status": result.status, "scores": result.scores, "calls": len(result.calls)}
    return Score(value=result.score, answer=result.reply, explanation=explanation, metadata=metadata)
