"""Find what the versions of a text have in common, such as the message in `[09:00:01] door open`."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

_TOKEN = re.compile(r"[^\W_]+|.", re.DOTALL)
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")


def tokens(text: str) -> list[str]:
    """Split a text into runs of letters and digits, and single other characters."""
    return _TOKEN.findall(text)


def fixed_parts(versions: Sequence[Any]) -> list[str]:
    """Return the stretches of text that all versions share. Something varies between each two of them.

    The first and the last may be empty. The list is empty if the versions share no word or number.
    """
    if not all(isinstance(version, str) for version in versions):
        return []

    split = [tokens(version) for version in versions]
    if len({len(each) for each in split}) == 1:
        parts = _parts_by_position(split)
    else:
        parts = _ends(split)

    if not any(map(_has_word, parts)):
        return []
    if len(parts) == 1:
        return parts
    # Punctuation between two varying tokens, as in a time or a UUID, is part of what varies.
    return [parts[0], *filter(_has_word, parts[1:-1]), parts[-1]]


def pattern_of(parts: list[str]) -> str:
    """Return the regular expression for a whole text that has these fixed parts."""
    body = ".*".join(_SPECIAL.sub(r"\\\g<0>", part) for part in parts)
    return f"^{body}$"


def _parts_by_position(split: list[list[str]]) -> list[str]:
    parts = [""]
    for is_fixed, columns in groupby(zip(*split, strict=True), key=lambda column: len(set(column)) == 1):
        if is_fixed:
            parts[-1] = "".join(column[0] for column in columns)
        else:
            parts.append("")
    return parts


def _ends(split: list[list[str]]) -> list[str]:
    """Return the start and the end that texts with different numbers of tokens share."""
    start = _shared_start(split)
    reversed_rests = [each[len(start) :][::-1] for each in split]
    end = _shared_start(reversed_rests)[::-1]
    return ["".join(start), "".join(end)]


def _shared_start(split: list[list[str]]) -> list[str]:
    shared = []
    for column in zip(*split, strict=False):
        if len(set(column)) > 1:
            break
        shared.append(column[0])
    return shared


def _has_word(text: str) -> bool:
    return any(map(str.isalnum, text))
