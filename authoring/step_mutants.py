"""Mutants that leave out, repeat or add whole calls."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from mcpyard.authoring.argument_values import ArgumentValues
from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement
from mcpyard.authoring.playing import literal_step, only_messages
from mcpyard.authoring.reply_mutants import reads_reply
from mcpyard.authoring.solution import PlayedSolution


def idle_mutants(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield the mutants that make no call at all."""
    task = solution.task
    mutants = [Mutant("doing nothing", [], reply="")]
    if reads_reply(task):
        if task.prompt != "Done.":
            mutants.append(Mutant('only saying "Done."', [], reply="Done."))
        mutants.append(Mutant("only repeating the prompt", [], reply=task.full_prompt))
    yield MutantGroup("nothing", Requirement.SCORES_ZERO, mutants, family="idle")


def step_mutants(solution: PlayedSolution, index: int) -> Iterator[MutantGroup]:
    """Yield the mutants that drop one write, repeat it, or stop after it."""
    call = solution.describe_step(index)
    steps = solution.steps

    def group(kind: str, description: str, times: int, *, goes_on: bool = True) -> MutantGroup:
        def mutants() -> Iterator[Mutant]:
            rest = steps[index + 1 :]
            if not goes_on:
                rest = only_messages(rest)
            yield Mutant(description, steps[:index] + [steps[index]] * times + rest)

        name = f"{kind}:{index + 1}"
        return MutantGroup(name, Requirement.FAILS_IF_STATE_DIFFERS, mutants(), solution.place(index), index)

    yield group("drop", f"leaving out {call}", times=0)
    yield group("repeat", f"making {call} twice", times=2)
    if index != solution.writes[-1]:
        yield group("stop", f"stopping after {call}", times=1, goes_on=False)


def extra_write_mutants(solution: PlayedSolution, values: ArgumentValues) -> Iterator[MutantGroup]:
    """Yield, for each tool, the mutants that call it once more after the solution."""
    for tool, schema in solution.writing_tools.items():
        targeted = list(islice(values.targeted_calls(schema), solution.max_mutants // 2))
        guesses = chain(targeted, values.random_calls(schema))
        yield MutantGroup(
            f"extra:{tool}",
            Requirement.FAILS_IF_STATE_DIFFERS,
            _with_extra_call(solution, tool, guesses),
            extra_kills=len(targeted),
            extra_tool=tool,
        )


def _with_extra_call(solution: PlayedSolution, tool: str, guesses: Iterable[Any]) -> Iterator[Mutant]:
    for arguments in guesses:
        description = f"going on to call {tool} {json.dumps(arguments, ensure_ascii=False):.200}"
        steps = [*solution.steps, literal_step(tool, arguments)]
        yield Mutant(description, steps, guessed_step=len(solution.steps))
