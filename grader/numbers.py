"""Read numbers as people write them, such as "$8,276.23", "-$50" and "000000170", in linear time."""

import re
from collections.abc import Iterator
from decimal import Decimal

_SEPARATOR = r"(?:,|\{,\}|[\u202f\u2009])"  # A comma, which LaTeX puts in braces, or a thin space.
# Nobody writes 500 as "0,500", which is a half with a decimal comma.
_GROUPED = rf"(?!0{_SEPARATOR})[0-9]{{1,3}}(?:{_SEPARATOR}[0-9]{{3}}){{1,6}}(?![0-9])"
_DIGITS = rf"(?:{_GROUPED}|[0-9]++)(?:\.[0-9]++)?+|(?<![\w.])\.[0-9]++"
_MINUS = r"(?<![\w-])[-\u2212]"
_NUMBER = re.compile(rf"(?P<minus>{_MINUS}[$£€¥₹]?)?(?P<digits>{_DIGITS})")
_NOT_A_DIGIT = re.compile(r"[^0-9.]")
_LETTER_BEFORE = re.compile(r"(?<=[A-Za-z])")
_LETTER_AFTER = re.compile(r"[A-Za-z]")

NOT_INSIDE_A_NUMBER = rf"(?<!\d[.,])(?<!{_MINUS})(?<!{_MINUS}[$£€¥₹])(?<!(?<![\w.])\.)"
"""A pattern that holds where no digits, sign or decimal point come just before."""


def numbers_in(text: str) -> Iterator[Decimal]:
    """Yield each number in a text. Digits that are joined to letters, as in A13 or 13k, are none."""
    for found in _NUMBER.finditer(text):
        touches_a_letter = _LETTER_BEFORE.match(text, found.start()) or _LETTER_AFTER.match(text, found.end())
        if not touches_a_letter:
            yield _value(found)


def as_number(text: str) -> Decimal | None:
    """Return the number that a whole text is, or None if the text is anything else."""
    found = _NUMBER.fullmatch(text)
    return _value(found) if found else None


def _value(found: re.Match[str]) -> Decimal:
    sign = "-" if found["minus"] else ""
    return Decimal(sign + _NOT_A_DIGIT.sub("", found["digits"]))
