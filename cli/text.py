"""Fit text for the terminal, and keep that of users and agents from acting on it."""

import re

_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Return the text with control characters escaped, apart from tabs and newlines."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def brief(text: str, width: int = 100) -> str:
    """Return the text on one line, cut to a width."""
    line = " ".join(text[: 4 * width].split())
    if len(line) <= width:
        return line
    return f"{line[: width - 1]}…"


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 task" and "2,000 tasks"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"
