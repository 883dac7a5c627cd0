"""A family is a function that turns a seeded random source into a task. Each such task is an instance."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal, get_args

from mcpyard.errors import InputError, Problem, suggest
from mcpyard.task import Task

Level = Literal["easy", "medium", "hard"]
MakeTask = Callable[[Random], Task]

MAX_INSTANCES = 100_000
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]{0,99}")
_NUMBER_AT_END = re.compile(r"-[0-9]{4,}$")


@dataclass(frozen=True, eq=False)
class Family:
    """What `@family` makes of a function. It can still be called as that function."""

    name: str
    function: MakeTask
    count: int
    tags: tuple[str, ...]
    """The level is among them."""

    def __call__(self, random: Random) -> Task:
        return self.function(random)


def family(
    *, count: int, level: Level = "medium", tags: Sequence[str] = (), name: str | None = None
) -> Callable[[MakeTask], Family]:
    """Declare a function as a family of `count` tasks. Its name is the function's, with hyphens."""
    if type(count) is not int or not 1 <= count <= MAX_INSTANCES:
        fix = f"Give a whole number from 1 to {MAX_INSTANCES:,}."
        raise InputError(Problem(f"count: {count!r:.60} won't do.", fix))
    if level not in get_args(Level):
        raise InputError(Problem(f"there is no level {level!r:.60}.", suggest(str(level), get_args(Level))))
    if not isinstance(tags, list | tuple) or not all(isinstance(tag, str) for tag in tags):
        raise InputError(Problem(f"tags: {tags!r:.60} won't do.", "Give a list of strings."))

    def declare(function: MakeTask) -> Family:
        family_name = name or function.__name__.replace("_", "-")
        if not _NAME.fullmatch(family_name) or _NUMBER_AT_END.search(family_name):
            fix = "Use a letter and then letters, digits and hyphens. Don't end with a long number."
            raise InputError(Problem(f"a family can't be called {family_name!r:.120}.", fix))
        return Family(family_name, function, count, tuple(dict.fromkeys([*tags, level])))

    return declare
