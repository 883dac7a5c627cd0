"""Ask the models of a task's judges. The grader says what to ask, and reads the answers."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from anyio import from_thread, to_thread

from mcpyard.errors import InputError, Mistake, PermanentError, Problem
from mcpyard.grader.judge_check import AskModel, gather_judgements, with_judges
from mcpyard.grader.judge_prompt import episode_lines
from mcpyard.interfaces import RunContext
from mcpyard.judges import JudgeCheck, Judgement
from mcpyard.results import Message, Result
from mcpyard.task import Task
from mcpyard.verdict import Evidence, Verdict

if TYPE_CHECKING:
    from mcpyard.gateway.relay.model import ServiceModel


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
        try:
            model = _model_of(judge)
        except InputError as error:
            raise PermanentError(str(error)) from None
        return from_thread.run(model.ask, run, messages)

    return ask


def judge_service_problems(task: Task) -> list[Problem]:
    """Return a problem for each judge that could not be asked, so that no episode is played in vain."""
    mistakes = []
    for index, judge in enumerate(task.judge):
        try:
            _model_of(judge)
        except InputError as error:
            mistakes += [Mistake(("judge", index), problem.what, problem.fix) for problem in error.problems]
    if not mistakes:
        return []
    return list(task.error(mistakes).problems)


def _model_of(judge: JudgeCheck) -> "ServiceModel":
    from mcpyard.gateway.relay.model import ServiceModel  # Few tasks need an HTTP client.

    return ServiceModel.named(judge.model, "The judge", judge.api, dict(judge.options))
