"""Gather the answers of a task's judges, through a function that asks a model. Grading only reads them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mcpyard.errors import OutOfCredit, PermanentError
from mcpyard.grader.judge_prompt import Line, example_lines, judge_messages, read_answer
from mcpyard.grader.wording import show_value
from mcpyard.judges import JudgeCheck, Judgement
from mcpyard.model_log import Message
from mcpyard.task import Task
from mcpyard.verdict import Check, Verdict

AskModel = Callable[[JudgeCheck, list[Any]], Message]
"""Returns the answer of a judge's model to a chat. It raises `PermanentError` if the chat is refused."""


def with_judges(task: Task, verdict: Verdict, judgements: Sequence[Judgement]) -> Verdict:
    """Return a verdict with the judges' checks added. They can bring its score to 0, and never raise it."""
    score = verdict.score
    checks = list(verdict.checks)
    score_checks = list(verdict.score_checks)
    for judge in task.judge:
        check = check_judgement(judge, next(each for each in judgements if each.is_for(judge)))
        if judge.score is not None:
            score_checks.append(check)
            continue
        checks.append(check)
        if not check.passed:
            score = 0.0
    return replace(verdict, score=score, checks=checks, score_checks=score_checks, judgements=judgements)


def check_judgement(judge: JudgeCheck, judgement: Judgement) -> Check:
    """Return whether a judge gave the answer that passes."""
    asked = f"the judge to answer {judge.answer} to {show_value(judge.question)}"
    words = f"{' '.join(judgement.text.split())!r:.500}"
    reason = ""
    if judgement.answer is None:
        reason = f"Expected {asked}, but it has no answer for this transcript: {words}"
    elif judgement.answer != judge.answer:
        reason = f"Expected {asked}, but it said {words}"
    return Check(judge.name or asked, not reason, reason, score=judge.score)


def gather_judgements(
    task: Task, lines: list[Line], saved: Sequence[Judgement], ask: AskModel
) -> list[Judgement]:
    """Return the saved judgements, and a new one for each question that they don't answer."""
    judgements = list(saved)
    for judge in task.judge:
        if not any(judgement.is_for(judge) for judgement in judgements):
            judgements.append(confirmed_judgement(task, judge, lines, ask))
    return judgements


def confirmed_judgement(task: Task, judge: JudgeCheck, lines: list[Line], ask: AskModel) -> Judgement:
    """Return a judgement. If the judge gives no answer, try an example, and then the transcript again.

    If only the example gets an answer, the transcript is to blame, and the check fails.
    An error there would let an agent void a lost episode.
    """
    judgement = _ask_once(judge, lines, ask)
    if judgement.answer is not None:
        return judgement

    control = _ask_once(judge, example_lines(task.full_prompt, judge.must_pass[0]), ask)
    if control.answer is None:
        raise PermanentError(
            f"The judge {judge.model} gives no yes or no, even for an example: {control.text:.500}"
        )
    return _ask_once(judge, lines, ask)


def _ask_once(judge: JudgeCheck, lines: list[Line], ask: AskModel) -> Judgement:
    """Ask a judge's question once. An outage raises `YardError`, and a refusal gives no answer."""
    try:
        message = ask(judge, judge_messages(judge.question, lines))
    except OutOfCredit:  # A short example may still be paid for, which would blame the transcript.
        raise
    except PermanentError as refusal:
        return Judgement(judge.question, judge.model, None, str(refusal))
    answer = read_answer(message.text)
    tokens = (message.input_tokens, message.output_tokens)
    return Judgement(judge.question, judge.model, answer, message.text, *tokens)
