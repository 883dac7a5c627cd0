"""Mutants that make the solution's calls, but give a wrong number in the reply."""

import re
from collections.abc import Callable, Collection, Iterator

from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement
from mcpyard.authoring.solution import PlayedSolution

MAX_NUMBERS = 5

# A number that stands alone, and is no part of a code, a date or a time.
_NUMBER = re.compile(r"(?<![\w-])(?<![0-9][.,:/])[0-9]++(?:[.,][0-9]++)*+(?![\w-]|[:/][0-9])")

Typo = Callable[[str], str]
_TYPOS: tuple[Typo, ...] = (
    lambda number: f"{number[:-1]}{(int(number[-1]) + 1) % 10}",
    lambda number: f"1{number}",
    lambda number: f"{number}1",
)


def reply_mutants(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield a group for each of the reply's last numbers, then one that gets them all wrong.

    The last group is for a check that accepts any one of the numbers.
    """
    if not solution.task.reply and not solution.task.python:
        return

    last_first = list(dict.fromkeys(reversed(_NUMBER.findall(solution.result.reply))))
    for number in last_first[:MAX_NUMBERS]:
        mutants = [_mutant(solution, f"{typo(number)} for {number}", {number}, typo) for typo in _TYPOS]
        yield _group(solution, f"reply:{number}", {number}, mutants)

    numbers = set(last_first)
    if len(numbers) > 1:
        # A typo must not turn one number into another that is the answer.
        typos = [typo for typo in _TYPOS if numbers.isdisjoint(map(typo, numbers))]
        mutants = [_mutant(solution, "every number wrong", numbers, typo) for typo in typos]
        yield _group(solution, "reply:all", numbers, mutants)


def _group(
    solution: PlayedSolution, name: str, numbers: Collection[str], mutants: list[Mutant]
) -> MutantGroup:
    # If the reply passes without these numbers, no check is about them.
    control = _mutant(solution, "no number", numbers, lambda _: "some")
    where = ("reply",) if solution.task.reply else ("python",)
    return MutantGroup(name, Requirement.REJECTS_REPLY, mutants, where, control=control)


def _mutant(solution: PlayedSolution, mistake: str, numbers: Collection[str], typo: Typo) -> Mutant:
    """Return the solution with a typo in each of these numbers of its reply."""

    def replace(match: re.Match[str]) -> str:
        return typo(match[0]) if match[0] in numbers else match[0]

    return Mutant(f"a reply with {mistake}", solution.steps, _NUMBER.sub(replace, solution.result.reply))
