"""Replies that are nearly the solution's, but give a wrong number."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

MAX_NUMBERS = 5

# One that stands alone, and is no part of a code, a date or a time.
_NUMBER = re.compile(r"(?<![\w-])(?<![0-9][.,:/])[0-9]++(?:[.,][0-9]++)*+(?![\w-]|[:/][0-9])")
_SLIPS: tuple[Callable[[str], str], ...] = (
    lambda number: f"{number[:-1]}{(int(number[-1]) + 1) % 10}",
    lambda number: f"1{number}",
    lambda number: f"{number}1",
)


@dataclass(frozen=True)
class Misquote:
    name: str
    vague: str
    """The reply without the number. If that passes, no check is about the number."""
    wrong: list[tuple[str, str]]
    """Each is a description and a reply."""


def misquotes(reply: str) -> Iterator[Misquote]:
    """Each of the last numbers alone, then all at once, for a check that takes any of them."""
    numbers = list(dict.fromkeys(_NUMBER.findall(reply)[::-1]))
    for number in numbers[:MAX_NUMBERS]:
        wrong = [(f"{slip(number)} for {number}", _with(reply, {number}, slip)) for slip in _SLIPS]
        yield Misquote(f"reply:{number}", _with(reply, {number}, _vague), wrong)
    if len(every := set(numbers)) > 1:
        # A slip must not turn one number into another that is the answer.
        slips = [slip for slip in _SLIPS if every.isdisjoint(map(slip, every))]
        wrong = [("every number wrong", _with(reply, every, slip)) for slip in slips]
        yield Misquote("reply:all", _with(reply, every, _vague), wrong)


def _vague(_: str) -> str:
    return "some"


def _with(reply: str, numbers: Collection[str], change: Callable[[str], str]) -> str:
    return _NUMBER.sub(lambda found: change(found[0]) if found[0] in numbers else found[0], reply)
