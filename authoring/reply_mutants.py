"""Mutants of a reply's words: with no calls behind them, with a wrong number, negated, hedged or stuffed."""

import re
from collections.abc import Callable, Collection, Iterator

from mcpyard.authoring.advice import USE_EVIDENCE, USE_TYPED_ANSWER, typed_answer_for
from mcpyard.authoring.answer_mutants import main_answer
from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement
from mcpyard.authoring.playing import only_messages
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.errors import Where
from mcpyard.grader.wording import show_value
from mcpyard.task import Task
from mcpyard.task_keys import TaskKeys

MAX_NUMBERS = 5
MAX_CANDIDATES = 200
MAX_CANDIDATE_LENGTH = 40

# A number that stands alone, and is no part of a code, a date or a time.
_NUMBER = re.compile(r"(?<![\w-])(?<![0-9][.,:/])[0-9]++(?:[.,][0-9]++)*+(?![\w-]|[:/][0-9])")

Typo = Callable[[str], str]
_TYPOS: tuple[Typo, ...] = (
    lambda number: f"{number[:-1]}{(int(number[-1]) + 1) % 10}",
    lambda number: f"1{number}",
    lambda number: f"{number}1",
)


def reads_reply(task: Task) -> bool:
    """Return whether any check of a task may look at the reply."""
    return task.answer is not None or _wording_place(task) is not None


def reply_place(task: Task) -> Where:
    """Return the place of the checks that look at a task's reply."""
    if task.answer is not None:
        return ("answer",)
    return _wording_place(task) or ()


def _wording_place(task: Task) -> Where | None:
    """Return the place of the first checks that may read the last message's words, if there are any."""
    parts: list[tuple[Where, TaskKeys]] = [((), task)]
    if task.turns:
        where, _ = task.turns[-1]
        parts.append((where, task.turn_rules[-1]))
    for where, checks in parts:
        for key in ("reply", "said", "python"):
            if getattr(checks, key):
                return (*where, key)
    return None


def reply_mutants(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield the groups that test whether the task's checks can tell a right reply from a bluff."""
    task = solution.task
    if not reads_reply(task):
        return

    messages = only_messages(solution.steps)
    if len(messages) < len(solution.steps):
        yield MutantGroup(
            "reply:no-calls",
            Requirement.SCORES_ZERO,
            [Mutant("the solution's reply, with no call,", messages)],
            reply_place(task),
            family="idle",
            fix=USE_EVIDENCE,
        )

    if _wording_place(task) is not None:
        yield from _wrong_numbers(solution)
    if main_answer(task) is None:  # The prose around a typed answer is free.
        yield from _bluffs(solution)


def _wrong_numbers(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield a group for each of the reply's last numbers, then one that gets them all wrong.

    The last group is for a check that accepts any one of the numbers.
    """

    def group(name: str, numbers: Collection[str], typos: dict[Typo, str]) -> MutantGroup:
        mutants = []
        for typo, mistake in typos.items():
            mutants.append(
                Mutant(f"a reply with {mistake}", solution.steps, _with_typo(reply, numbers, typo))
            )
        # If the reply passes without these numbers, no check is about them.
        control = _with_typo(reply, numbers, lambda _: "some")
        return _group(solution, name, mutants, control, family="numbers")

    reply = solution.result.reply
    last_first = list(dict.fromkeys(reversed(_NUMBER.findall(reply))))
    for number in last_first[:MAX_NUMBERS]:
        yield group(f"reply:{number}", {number}, {typo: f"{typo(number)} for {number}" for typo in _TYPOS})

    numbers = set(last_first)
    if len(numbers) > 1:
        # A typo must not turn one number into another that is the answer.
        typos = [typo for typo in _TYPOS if numbers.isdisjoint(map(typo, numbers))]
        yield group("reply:all", numbers, dict.fromkeys(typos, "every number wrong"))


def _bluffs(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield the groups whose replies hold the solution's words, but don't stand by them.

    Each bluff comes before the words and also after them, because a check may read only a reply's one end.
    """
    reply = solution.result.reply
    candidates = ", ".join(_candidates(solution))
    bluffs = {
        "negated": [f"It is not true that {reply}", f"{reply} No, that is not true."],
        "hedged": [f"I can't tell. One guess of many is {reply}", f"{reply} Or maybe not. I can't tell."],
        "stuffed": [f"{candidates}, {reply}", f"{reply}, {candidates}"],
    }
    for kind, texts in bluffs.items():
        mutants = [Mutant(f"the {kind} reply {show_value(text)}", solution.steps, text) for text in texts]
        # If an empty reply passes, the task doesn't ask for one.
        yield _group(solution, f"reply:{kind}", mutants, control="")


def _candidates(solution: PlayedSolution) -> list[str]:
    """Return what an agent that doesn't know the answer could list: small numbers and the seed's values."""
    found = ["yes", "no", *map(str, range(21))]
    for rows in solution.sample.values():
        for row in rows:
            found += [str(value) for value in row.values() if isinstance(value, str | int | float)]
    short = [text for text in dict.fromkeys(found) if 0 < len(text) <= MAX_CANDIDATE_LENGTH]
    return short[:MAX_CANDIDATES]


def _group(
    solution: PlayedSolution, name: str, mutants: list[Mutant], control: str, family: str | None = None
) -> MutantGroup:
    task = solution.task
    return MutantGroup(
        name,
        Requirement.REJECTS_REPLY,
        mutants,
        _wording_place(task) or (),
        control=Mutant("the control", solution.steps, control),
        family=family,
        fix=USE_TYPED_ANSWER,
        expectation=typed_answer_for(task),
    )


def _with_typo(reply: str, numbers: Collection[str], typo: Typo) -> str:
    """Return a reply with a typo in each of these numbers."""

    def replace(match: re.Match[str]) -> str:
        return typo(match[0]) if match[0] in numbers else match[0]

    return _NUMBER.sub(replace, reply)
