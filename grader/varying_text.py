"""Find what the versions of a text have in common, such as the message in `[09:00:01] door open`."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

_TOKEN = re.compile(r"[^\W_]+|.", re.DOTALL)
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")


class _Stretch(NamedTuple):
    """A stretch of text that is the same in every version, or else all that the versions have there."""

    text: str
    is_fixed: bool


def tokens(text: str) -> list[str]:
    """Split a text into runs of letters and digits, and single other characters."""
    return _TOKEN.findall(text)


def shared_pattern(versions: Sequence[Any]) -> str | None:
    """Return a regular expression for texts like these, or None if they share no word or number."""
    if not all(isinstance(version, str) for version in versions):
        return None

    split = [tokens(version) for version in versions]
    has_one_length = len({len(each) for each in split}) == 1
    stretches = _by_position(split) if has_one_length else _by_ends(split)
    if not any(stretch.is_fixed and _has_word(stretch.text) for stretch in stretches):
        return None

    pieces = []
    for is_fixed, group in groupby(stretches, key=lambda stretch: stretch.is_fixed):
        text = "".join(stretch.text for stretch in group)
        if is_fixed:
            pieces.append(_SPECIAL.sub(r"\\\g<0>", text))
        elif _has_space(text):
            pieces.append("(?s:.*)")
        else:
            pieces.append(r"\S*")  # No further word can hide here.
    return f"^{''.join(pieces)}$"


def _by_position(split: list[list[str]]) -> list[_Stretch]:
    """Compare texts that have equally many tokens, one position at a time."""
    stretches = []
    for is_fixed, columns in groupby(zip(*split, strict=True), key=lambda column: len(set(column)) == 1):
        stretches.append(_Stretch(_joined(set(column) for column in columns), is_fixed))

    # Punctuation between two varying tokens, as in a time or a UUID, is part of what varies.
    for index in range(1, len(stretches) - 1):
        text = stretches[index].text
        if not _has_word(text) and not _has_space(text):
            stretches[index] = _Stretch(text, is_fixed=False)
    return stretches


def _by_ends(split: list[list[str]]) -> list[_Stretch]:
    """Return the start and the end that some texts share, and what varies between those."""
    start = _shared_start(split)
    reversed_rests = [each[len(start) :][::-1] for each in split]
    end = _shared_start(reversed_rests)
    middle = _joined(rest[len(end) :] for rest in reversed_rests)
    return [_Stretch("".join(start), True), _Stretch(middle, False), _Stretch("".join(reversed(end)), True)]


def _shared_start(split: list[list[str]]) -> list[str]:
    shared = []
    for column in zip(*split, strict=False):
        if len(set(column)) > 1:
            break
        shared.append(column[0])
    return shared


def _joined(groups: Iterable[Iterable[str]]) -> str:
    return "".join(chain.from_iterable(groups))


def _has_word(text: str) -> bool:
    return any(map(str.isalnum, text))


def _has_space(text: str) -> bool:
    return any(map(str.isspace, text))
