"""Ask the models of a task's judges. The grader says what to ask, and reads the answers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from anyio import from_thread, to_thread

from mcpyard.env_server.task_models import ask_model
from mcpyard.grader.judge_check import AskModel, gather_judgements, with_judges
from mcpyard.grader.judge_prompt import episode_lines
from mcpyard.interfaces import RunContext
from mcpyard.judges import JudgeCheck, Judgement
from mcpyard.model_log import Message
from mcpyard.results import Result
from mcpyard.task import Task
from mcpyard.verdict import Evidence, Verdict


async def judged(
    run: RunContext | None, task: Task, evidence: Evidence, verdict: Verdict, saved: Sequence[Judgement] = ()
) -> Verdict:
    """Return a verdict with the judges' checks. Ask only what is not `saved`, or raise `YardError`."""
    judgements = saved
    if task.judge:
        lines = episode_lines(task.full_prompt, evidence)
        gather = partial(gather_judgements, task, lines, saved, asking_from_thread(run))
        judgements = await to_thread.run_sync(gather, abandon_on_cancel=True)
    return with_judges(task, verdict, judgements)


async def judged_again(run: RunContext, task: Task, result: Result, verdict: Verdict) -> Verdict:
    """Do what `judged` does, for an episode that has a result already."""
    return await judged(run, task, evidence_of(result), verdict, result.judgements)


def judged_blocking(task: Task, evidence: Evidence, verdict: Verdict) -> Verdict:
    """Do what `judged` does, for a caller with no run. It may be inside an event loop of its own."""
    with from_thread.start_blocking_portal() as portal:
        return portal.call(judged, None, task, evidence, verdict)


def evidence_of(result: Result) -> Evidence:
    """Return the evidence that a result holds, with no findings."""
    return Evidence(result.changes, result.calls, result.reply, transcript=result.transcript)


def asking_from_thread(run: RunContext | None) -> AskModel:
    """Return an `AskModel` for one of anyio's worker threads, which waits while the event loop asks."""

    def ask(judge: JudgeCheck, messages: list[Any]) -> Message:
        return from_thread.run(ask_model, run, judge, messages, [])

    return ask
