"""Read the text after `Answer:` as a value of the declared type, and compare that with the right one.

Each type has a grammar, and the whole text must fit it. So a hedge needs no list of words to be refused.
"""

import json
import re
import unicodedata
from collections.abc import Hashable
from datetime import date
from decimal import Decimal
from typing import Any

from mcpyard.answers import EMPTY_SET, MARKS, AnswerValue, plain_text
from mcpyard.grader.numbers import as_number

_BOXED = re.compile(r"(?:\$*+|\\[(\[] ?)\\boxed\{(.*)\}(?:\$*+| ?\\[)\]])")
_INLINE_MATH = re.compile(r"(?:\${1,2}|\\[(\[])(.+?)(?:\${1,2}|\\[)\]])")
_EXPONENT_FORM = re.compile(r"-?[0-9]++(?:\.[0-9]++)?e[-+]?[0-9]{1,3}")
_MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>[0-9]{4})"
_DATES = (
    re.compile(rf"{_YEAR}-(?P<month>[0-9]{{1,2}})-(?P<day>[0-9]{{1,2}})"),
    re.compile(rf"{_DAY} {_MONTH_NAME},? {_YEAR}"),
    re.compile(rf"{_MONTH_NAME} {_DAY},? {_YEAR}"),
)


def read_value(wanted: AnswerValue, text: str) -> Hashable | None:
    """Return the value that a text gives, or None if the text isn't in the declared form."""
    if wanted.fields is not None:
        return _read_object(wanted.fields, text)
    if wanted.set is not None:
        return _read_set(wanted, text)

    text = plain_text(text)
    if boxed := _BOXED.fullmatch(text):
        text = plain_text(boxed[1])
    match wanted.type:
        case "number":
            return _read_number(text, wanted.unit)
        case "date":
            return _read_date(text)
        case "choice":
            return text if text in map(plain_text, wanted.options) else None
    return text or None


def is_right(wanted: AnswerValue, value: Any) -> bool:
    """Return whether a value from `read_value` is the right one."""
    if wanted.number is not None:
        right = Decimal(str(wanted.number))
        tolerance = Decimal(str(wanted.within))
        return bool(value == right or (tolerance and right - tolerance <= value <= right + tolerance))
    if wanted.set is not None:
        return bool(value == {_member(wanted, str(member)) for member in wanted.set})
    if wanted.fields is not None:
        return all(map(is_right, wanted.fields.values(), value))
    if wanted.date is not None:
        return bool(value == wanted.date)
    return bool(value == plain_text(wanted.written))


def _read_number(text: str, units: list[str]) -> Decimal | None:
    """Return a number, beside which may stand one of the units or, if there are none, a currency sign."""
    if math := _INLINE_MATH.fullmatch(text):
        text = math[1].strip()
    sign = "-" if text.startswith("-") else ""
    text = text.removeprefix("-")

    allowed = []
    for unit in units:
        allowed += _spellings(plain_text(unit))
    if not units:
        allowed = [end for end in (text[:1], text[-1:]) if end and unicodedata.category(end) == "Sc"]

    without_unit = [text]
    for unit in allowed:
        without_unit += [text.removeprefix(unit).lstrip(MARKS), text.removesuffix(unit).rstrip(MARKS)]
    for digits in without_unit:
        if _EXPONENT_FORM.fullmatch(sign + digits):  # As programs print very small and very large floats.
            return Decimal(sign + digits)
        # `plain_text` has made each thin space between thousands an ordinary one.
        number = as_number(sign + digits.removeprefix("+").replace(" ", "\u202f"))
        if number is not None:
            return number
    return None


def _spellings(unit: str) -> list[str]:
    """Return a unit, its singular, and the sign that Unicode names after it, such as $ for dollars."""
    is_plural = unit.endswith("s") and len(unit) > 3  # Not a symbol such as "ms", which is no "m".
    singular = unit.removesuffix("s") if is_plural else unit
    try:
        return [unit, singular, unicodedata.lookup(f"{singular} sign")]
    except KeyError:
        return [unit, singular]


def _read_date(text: str) -> date | None:
    """Return a date in ISO 8601 or with its month's name. A form such as 1/8/2026 has two meanings."""
    for pattern in _DATES:
        if found := pattern.fullmatch(text):
            try:
                return date(int(found["year"]), _month_number(found["month"]), int(found["day"]))
            except ValueError:
                return None
    return None


def _month_number(month: str) -> int:
    """Return a month's number from its digits, name or abbreviation, or raise `ValueError`."""
    for number, name in enumerate(_MONTHS, 1):
        if name.startswith(month):
            return number
    return int(month)


def _read_set(wanted: AnswerValue, text: str) -> frozenset[Hashable] | None:
    """Return the members of a list with commas, which may be in brackets as a JSON array is."""
    text = plain_text(text)
    if text in (EMPTY_SET, "[]", "{}"):
        return frozenset()

    known = {_member(wanted, str(member)) for member in [*(wanted.set or []), *wanted.among]}
    *pieces, last = text.split(",")
    is_bracketed = text[:1] + text[-1:] in ("[]", "{}")
    if is_bracketed and _member(wanted, last) not in known:
        *pieces, last = text[1:-1].split(",")
    if _member(wanted, last) in known:
        pieces.append(last)
    else:
        pieces += last.strip().removeprefix("and ").split(" and ", 1)  # As in "a, b and c".

    members = frozenset(_member(wanted, piece) for piece in set(pieces))
    has_unlisted = bool(wanted.among) and not members <= known
    if "" in members or has_unlisted:
        return None
    return members


def _member(wanted: AnswerValue, text: str) -> Hashable:
    """Return a set's member as it is compared: as a number if the set is of numbers, or else as text."""
    text = plain_text(text)
    number = as_number(text) if wanted.has_number_members else None
    return text if number is None else number


def _read_object(fields: dict[str, AnswerValue], text: str) -> tuple[Hashable, ...] | None:
    """Return the values of a JSON object that has each declared key once and no other, in their order."""
    text = text.strip().strip(MARKS).removesuffix(".").rstrip(MARKS)
    try:
        pairs = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return None
    if not isinstance(pairs, tuple) or len(pairs) != len(fields):
        return None

    given = {plain_text(name): value for name, value in pairs}
    values = tuple(_read_field(field, given.get(plain_text(name))) for name, field in fields.items())
    return None if None in values else values


def _read_field(wanted: AnswerValue, value: Any) -> Hashable | None:
    """Return the value of one key. Numbers have stayed text, so that they are read as a line's are."""
    if isinstance(value, bool):
        value = json.dumps(value)
    is_list_of_texts = isinstance(value, list) and all(isinstance(member, str) for member in value)
    if is_list_of_texts and wanted.type == "set":
        value = ", ".join(value) or EMPTY_SET
    return read_value(wanted, value) if isinstance(value, str) else None
