"""A mutant is a script that is nearly the solution. Each `*_mutants.py` generates some kinds of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from mcpyard.errors import Where
from mcpyard.results import Result
from mcpyard.script import Step


class Requirement(Enum):
    """What a sound grader does with a mutant."""

    SCORES_ZERO = auto()
    """The mutant does no work, so it earns nothing."""
    REJECTS_REPLY = auto()
    """The mutant does the right work and gives a wrong reply, so it fails."""
    ACCEPTS_REPLY = auto()
    """The mutant does the right work and words the right reply otherwise, so it passes."""
    FAILS_IF_STATE_DIFFERS = auto()
    """The mutant makes a mistake. It fails, unless the mistake leaves no trace."""
    FAILS = auto()
    """The mutant breaks the conversation's order, so it fails even if it ends in the right state."""
    PASSES_IF_STATE_IS_SAME = auto()
    """The mutant takes a liberty. It passes, unless the liberty changes the outcome."""


@dataclass(frozen=True)
class Mutant:
    """The calls and the reply of one nearly right episode."""

    description: str
    """A phrase that can stand before "passes", such as "leaving out call 2 (ship)"."""
    steps: list[Step]
    reply: str | None = None
    """By default the solution's reply, so that only the mutant's calls can give it away."""
    guessed_step: int | None = None
    """The index of a step with guessed arguments. The mutant counts only if that step changes the state.

    That step's arguments are a `$literal`. The mutants of one group differ only in those arguments.
    """
    counts_if: Callable[[Result], bool] | None = None
    """Says from its result whether the mutant really made its mistake, which a tool may have prevented."""


@dataclass(frozen=True)
class MutantGroup:
    """Mutants of one kind in one place. Together they can show one hole, which takes the group's name."""

    name: str
    requirement: Requirement
    mutants: Iterable[Mutant]
    """They are generated on demand, and there may be no end to them."""
    where: Where = ()
    """The place in the task that the group is about."""
    write: int | None = None
    """The index of the write that the mutants vary. The group is skipped if that is not in the sample."""
    may_change_work: bool = False
    """Whether a reordering may ask for other work, so that another state is worth no note."""
    extra_kills: int = 0
    """How many more kills than usual are needed before the rest of the group is skipped."""
    is_exhaustive: bool = False
    """Whether to go on however many mutants have been killed."""
    control: Mutant | None = None
    """If this one passes, the task doesn't ask about what the group varies, and the group is skipped."""
    family: str | None = None
    """One cause would show in all the groups of a family, so only their first hole is reported."""
    fix: str = ""
    """How to close the hole, where that doesn't depend on the mutant's rows."""
    expectation: str = ""
    """TOML that goes with the fix."""
    extra_tool: str | None = None
    """The tool that each mutant calls in addition to the solution."""


def without_repeated_guesses(mutants: Iterable[Mutant]) -> Iterator[Mutant]:
    """Yield a group's mutants, and each guess only once. The same script could only end the same way."""
    seen: set[str] = set()
    for mutant in mutants:
        if mutant.guessed_step is not None:
            guess = repr(mutant.steps[mutant.guessed_step].arguments)  # Unlike `==`, this tells 1 from True.
            if guess in seen:
                continue
            seen.add(guess)
        yield mutant
