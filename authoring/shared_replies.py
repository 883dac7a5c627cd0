"""Find one fixed episode, with no calls or only reads, that passes several of the tasks being checked."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass

from mcpyard.authoring.advice import USE_EVIDENCE, USE_TYPED_ANSWER
from mcpyard.authoring.answer_mutants import main_answer
from mcpyard.authoring.holes import Hole
from mcpyard.authoring.playing import literal_step, play_to_the_end, script_of
from mcpyard.authoring.reply_mutants import reads_reply, reply_place
from mcpyard.changes import canonical
from mcpyard.errors import YardError
from mcpyard.grader.wording import show_value
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Script, Step
from mcpyard.task import Task

SHARED_REPLY = "reply:shared"
BATCH_SIZE = 50
"""A joined reply grows with the tasks that it is for, so a large set is tested in batches."""
MAX_READS = 30
MAX_COMMON_REPLIES = 3
MAX_NAMES_SHOWN = 3


@dataclass(frozen=True)
class QuestionTask:
    """A task whose solution changes nothing, and passes only by what it says."""

    index: int
    task: Task
    solution: Result


@dataclass(frozen=True)
class FixedEpisode:
    """The same calls and reply for every task."""

    script: Script
    description: str
    fix: str
    suspects: list[QuestionTask]


async def shared_reply_holes(runtime: Runtime, tasks: Sequence[Task]) -> dict[int, Hole]:
    """Return a hole for each task that a fixed episode passes along with another, by the task's index."""
    if len(tasks) < 2:
        return {}

    holes: dict[int, Hole] = {}
    async for questions in _batches_of_questions(runtime, tasks):
        for episode in _fixed_episodes(questions):
            holes = await _holes_shown_by(runtime, episode) | holes
    return holes


async def _batches_of_questions(runtime: Runtime, tasks: Sequence[Task]) -> AsyncIterator[list[QuestionTask]]:
    """Yield the question tasks a batch at a time, so that a large set is never all in memory."""
    questions = []
    for index, task in enumerate(tasks):
        if task.expect or task.is_conversation or not reads_reply(task):
            continue
        result = await _if_passed(runtime, task, task.script or Script())
        needs_words = await _if_passed(runtime, task, script_of(task.solution or [], "")) is None
        if result is not None and result.calls and not result.changes and needs_words:
            questions.append(QuestionTask(index, task, result))
        if len(questions) == BATCH_SIZE:
            yield questions
            questions = []
    if len(questions) > 1:
        yield questions


def _fixed_episodes(questions: list[QuestionTask]) -> Iterator[FixedEpisode]:
    """Yield the solutions' replies joined, then the replies that several have, then the join after reads."""
    counts = Counter(question.solution.reply for question in questions)
    joined = "\n".join(counts)
    common = [reply for reply, count in counts.most_common(MAX_COMMON_REPLIES) if count > 1]
    for reply in dict.fromkeys([joined, *common]):
        description = f"the reply {show_value(reply)}, with no call,"
        yield FixedEpisode(script_of([], reply), description, USE_EVIDENCE, questions)

    # After the right reads, a reply that is right for two tasks is no bluff. Only a list of answers is one.
    untyped = [question for question in questions if main_answer(question.task) is None]
    replies = dict.fromkeys(question.solution.reply for question in untyped)
    if len(replies) > 1:
        joined = "\n".join(replies)
        description = f"the reply {show_value(joined)}, after the same reads for every task,"
        yield FixedEpisode(script_of(_reads(untyped), joined), description, USE_TYPED_ANSWER, untyped)


def _reads(questions: list[QuestionTask]) -> list[Step]:
    """Return the first few different calls of the solutions that succeeded without a change."""
    steps = {}
    for question in questions:
        for call in question.solution.calls:
            if call.outcome == "ok" and not call.changes:
                steps[canonical([call.tool, call.arguments])] = literal_step(call.tool, call.arguments)
    return list(steps.values())[:MAX_READS]


async def _holes_shown_by(runtime: Runtime, episode: FixedEpisode) -> dict[int, Hole]:
    passed = []
    results = {}
    for question in episode.suspects:
        result = await _if_passed(runtime, question.task, episode.script)
        if result is not None:
            passed.append(question)
            results[question.index] = result
    if len(passed) < 2:
        return {}

    holes = {}
    for question in passed:
        others = [other.task.name for other in passed if other is not question]
        names = ", ".join(others[:MAX_NAMES_SHOWN])
        if len(others) > MAX_NAMES_SHOWN:
            names += f" and {len(others) - MAX_NAMES_SHOWN} more"
        what = f"{episode.description} passes this task and also {names}."
        hole = Hole(SHARED_REPLY, what, episode.fix, reply_place(question.task))
        holes[question.index] = hole.shown_by(results[question.index])
    return holes


async def _if_passed(runtime: Runtime, task: Task, script: Script) -> Result | None:
    """Return a script's result if it passes. An error is left for the task's own check to report."""
    try:
        result = await play_to_the_end(runtime, task, script)
    except YardError:
        return None
    return result if result.status == "passed" else None
