"""Mutants of a conversation: acting too early or too late, not asking, not listening, and giving up."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from mcpyard.authoring.argument_mutants import replaced, varied_places, with_arguments
from mcpyard.authoring.knowledge import has_words, needs_answer, user_words_before
from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement
from mcpyard.authoring.playing import effective_call, only_messages
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.errors import Where, format_path
from mcpyard.grader.wording import show_value
from mcpyard.script import Step
from mcpyard.transcript import MESSAGE_TOOL

_WORD = re.compile(r"\w(?:\S*\w)?")
_NUMBER = re.compile(r"[0-9]{1,18}")


def conversation_mutants(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield the groups that are about what the user said."""
    for index in solution.writes:
        yield from _early_write(solution, index)
        yield from _stale_arguments(solution, index)
    for index in solution.answers:
        yield from _skipped_question(solution, index)
    yield from _quitting(solution)


def moved_ahead(solution: PlayedSolution, write: int, place: int) -> tuple[list[Step], int]:
    """Return the steps with a write ahead of the step at `place`, and the write's new index.

    The reads that led up to the write move with it. Those that need an answer from the user stay behind.
    """
    moved = []
    for index in range(place + 1, write):
        if solution.is_read(index) and not needs_answer(solution, index, since=place):
            moved.append(index)
    moved.append(write)

    steps = solution.literal_steps
    rest = [steps[index] for index in range(place, len(steps)) if index not in moved]
    return [*steps[:place], *(steps[index] for index in moved), *rest], place + len(moved) - 1


def _early_write(solution: PlayedSolution, write: int) -> Iterator[MutantGroup]:
    """Yield the group that makes a write before the user's last word on it, unless that supplies a value."""
    earlier = [index for index in solution.answers if index < write and not solution.facts_given(index)]
    if not earlier or needs_answer(solution, write, since=earlier[-1]):
        return

    message = earlier[-1]
    steps, position = moved_ahead(solution, write, message)
    words = show_value(solution.answers[message])
    description = f"making {solution.describe_step(write)} before the user says {words}"
    mutant = Mutant(
        description, steps, counts_if=lambda result: bool(effective_call(steps, position, result))
    )
    fix = "Let those words open a [[turn]], and expect the change there, with [[turn.expect]]."
    yield MutantGroup(
        f"early:{write + 1}", Requirement.FAILS, [mutant], solution.place(write), write, fix=fix
    )


def _skipped_question(solution: PlayedSolution, question: int) -> Iterator[MutantGroup]:
    """Yield the group that doesn't ask for some facts, and leaves out the calls that need them."""
    facts = solution.facts_given(question)
    if not facts:
        return

    steps = []
    for index, step in enumerate(solution.literal_steps):
        needs_facts = index > question and needs_answer(solution, index, since=question, until=question)
        if index != question and not needs_facts:
            steps.append(step)

    name = "+".join(facts)
    mutant = Mutant(f"never asking for {' and '.join(map(repr, facts))}", steps)
    fix = (
        "Require the call that uses the answer, with [[calls]] and `before`, or the question, with [[said]]."
    )
    yield MutantGroup(f"unasked:{name}", Requirement.FAILS, [mutant], solution.place(question), fix=fix)


def _stale_arguments(solution: PlayedSolution, write: int) -> Iterator[MutantGroup]:
    """Yield a group for each argument that an answer supplied. It tries what the user had said before."""
    for place, value, _ in varied_places(solution, write):
        if type(value) not in (str, int):
            continue
        told = [index for index, text in solution.answers.items() if index < write and has_words(text, value)]
        if told:
            earlier = _values_like(value, user_words_before(solution, told[-1]))
            yield MutantGroup(
                f"stale:{write + 1}.{format_path(place)}",
                Requirement.FAILS_IF_STATE_DIFFERS,
                _with_earlier_values(solution, write, place, earlier),
                solution.place(write),
                write,
                is_exhaustive=True,
            )


def _values_like(value: str | int, text: str) -> list[Any]:
    """Return a text's other numbers, or its other phrases of as many words, with the most alike first."""
    found: list[Any]
    if isinstance(value, int):
        found = [int(word) for word in _WORD.findall(text) if _NUMBER.fullmatch(word)]
    else:
        words = _WORD.findall(text)
        length = len(value.split())
        found = [" ".join(words[start : start + length]) for start in range(len(words) - length + 1)]

    others = [each for each in dict.fromkeys(reversed(found)) if each != value]
    return sorted(others, key=lambda other: -SequenceMatcher(None, str(other), str(value)).quick_ratio())


def _with_earlier_values(
    solution: PlayedSolution, write: int, place: Where, values: list[Any]
) -> Iterator[Mutant]:
    for value in values:
        arguments = replaced(solution.calls[write].arguments, place, value)
        difference = f"{format_path(place)} = {show_value(value)}, which the user had said earlier,"
        yield with_arguments(solution, write, arguments, difference)


def _quitting(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield a group for each later turn that has calls. From there on, its mutant only talks."""
    steps = solution.literal_steps
    first_call_of_turn: dict[int, int] = {}
    for index, step in enumerate(steps):
        if step.tool != MESSAGE_TOOL:
            first_call_of_turn.setdefault(solution.turn_after[index], index)
    first_call_of_turn.pop(0, None)

    for turn, index in first_call_of_turn.items():
        mutant = Mutant(
            f"making no call from turn {turn} on", [*steps[:index], *only_messages(steps[index:])]
        )
        fix = "Check that turn's work, with [[turn.expect]], [[turn.calls]] or [[evidence]]."
        yield MutantGroup(f"quit:{turn}", Requirement.FAILS, [mutant], ("turn", turn - 1), fix=fix)
