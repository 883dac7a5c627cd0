"""Mutants of a typed answer: wrong values, two answers, and the right one amid prose."""

import json
from collections.abc import Iterator
from datetime import date
from itertools import islice

from mcpyard.answers import AnswerCheck, AnswerValue
from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.grader.answer_lines import labelled_texts
from mcpyard.grader.wording import show_value
from mcpyard.task import Task

MAX_SET_VARIANTS = 10

_NEW_TEXT = "something else"
_BEFORE = "Let me see. I looked at 2 or 3 things, and not all of them mattered."
_AFTER = "Ask again if you need 1 more detail."


def main_answer(task: Task) -> AnswerCheck | None:
    """Return a task's typed answer, unless that counts only for a named score."""
    if task.answer is None or task.answer.score is not None:
        return None
    return task.answer


def answer_mutants(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield the groups for a task's typed answer, if it has one."""
    answer = main_answer(solution.task)
    if answer is None:
        return

    # The solution's prose is kept, or a check on that would fail every mutant.
    reply = solution.result.reply
    prose = [line for line in reply.splitlines() if not any(labelled_texts(line))]

    def giving(*values: str) -> Mutant:
        text = "\n\n".join([*prose, *(f"Answer: {value}" for value in values)])
        return Mutant(f"the answer {' and then '.join(map(show_value, values))}", solution.steps, text)

    right = answer.written
    wrong = list(islice(wrong_values(answer), solution.max_mutants))
    yield MutantGroup(
        "answer:wrong",
        Requirement.REJECTS_REPLY,
        [giving(value) for value in wrong],
        ("answer",),
        family="answer",
        fix="Narrow the answer's `within`.",
    )
    yield MutantGroup(
        "answer:two",
        Requirement.REJECTS_REPLY,
        [giving(right, wrong[0]), giving(wrong[0], right), giving(f"{right} or {wrong[0]}")],
        ("answer",),
        family="answer",
        fix="Use `choice`, with every candidate in `among`.",
    )
    yield MutantGroup(
        "answer:prose",
        Requirement.ACCEPTS_REPLY,
        [
            Mutant(
                "the right answer with prose around it", solution.steps, f"{_BEFORE}\n\n{reply}\n\n{_AFTER}"
            )
        ],
        ("reply",) if solution.task.reply else ("answer",),
        fix="The agent is told only to give the answer. Remove or loosen the other checks on the reply.",
    )


def wrong_values(right: AnswerValue) -> Iterator[str]:
    """Yield at least one other value of an answer's type, as an agent would write it."""
    if right.fields is None:
        for other in _other_values(right):
            yield right.model_copy(update={right.type: other}).written
        return

    # Every field is varied before any is varied twice, because only the first few values may be played.
    written = {name: field.written for name, field in right.fields.items()}
    by_field = {name: list(wrong_values(field)) for name, field in right.fields.items()}
    for position in range(max(map(len, by_field.values()))):
        for name, values in by_field.items():
            if position < len(values):
                yield json.dumps(written | {name: values[position]}, ensure_ascii=False)


def _other_values(right: AnswerValue) -> list[object]:
    """Return values near the right one: other numbers, days and choices, supersets and subsets."""
    if right.number is not None:
        numbers = [right.number + 1, right.number - 1, right.number * 2, -right.number]
        return [number for number in numbers if number != right.number]
    if right.date is not None:
        days = [right.date.toordinal() + step for step in (1, -1)]
        return [date.fromordinal(day) for day in days if 1 <= day <= date.max.toordinal()]
    if right.choice is not None:
        return [option for option in right.options if option != right.choice]
    if right.set is not None:
        outsiders = [member for member in right.among if member not in right.set] or [_NEW_TEXT]
        supersets = [[*right.set, member] for member in outsiders[:MAX_SET_VARIANTS]]
        subsets = [[kept for kept in right.set if kept != member] for member in right.set[:MAX_SET_VARIANTS]]
        return [*subsets, *supersets]
    return [f"not {right.text}", f"{right.text} 2"]
