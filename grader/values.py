"""Whether a value is what a task wants. Whatever the value is, the answer is yes or no, in linear time."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from mcpyard.changes import Row
from mcpyard.grader.assignment import assign
from mcpyard.grader.numbers import NOT_INSIDE_A_NUMBER, as_number, numbers_in
from mcpyard.matchers import Matcher, compiled

Named = Mapping[str, Row | None]
"""The row that each named expectation took, or None if it took none."""

_LEADING_ZERO = re.compile(r"0[0-9]")
"""How a code such as "007" starts, which is not the number 7."""
_BEFORE_A_UNIT = re.compile(r"(?<=[0-9])\s*+(?=[A-Za-z])")
_AS_TOOLS_READ: TypeAdapter[int | float | bool] = TypeAdapter(int | float | bool)


class Scope(NamedTuple):
    """What a matcher may need to know beside the value itself."""

    named: Named = {}
    before: Any = None
    """The column's earlier value, for `by` and `only`."""
    undecided: bool = True
    """What a `ref` to a name that isn't in `named` yet comes to."""
    lax: bool = False
    """Whether "5" is 5 and "true" is true, as they are to the tool that gets them as arguments."""


_NO_SCOPE = Scope()


def matches(wanted: Any, value: Any, scope: Scope = _NO_SCOPE) -> bool:
    """Return whether a value is what is wanted: a plain value, a list or a matcher."""
    if isinstance(wanted, str | int | float):
        return bool(wanted == _coerced(value, wanted, scope))

    if isinstance(wanted, list):
        items = as_json(value)
        if not isinstance(items, list) or len(items) != len(wanted):
            return False
        scope = scope._replace(before=None)
        return all(matches(inner, item, scope) for inner, item in zip(wanted, items, strict=True))

    return all(_holds(key, test, wanted, value, scope) for key, test in wanted.tests.items())


def required_refs(wanted: Any, paths: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each ref that must hold for a match, after the `json` paths that lead to its value."""
    if not isinstance(wanted, Matcher):
        return
    if wanted.ref:
        yield paths, wanted.ref
    for path, inner in wanted.tests.get("json", {}).items():
        yield from required_refs(inner, (*paths, path))


def json_part(value: Any, path: str) -> Any:
    """Return what is at a dotted path in a JSON value or text, or None if nothing is."""
    part = as_json(value)
    for step in path.split("."):
        if isinstance(part, dict):
            part = part.get(step)
        elif isinstance(part, list) and step.isdecimal() and int(step) < len(part):
            part = part[int(step)]
        else:
            return None
    return part


def _holds(key: str, test: Any, matcher: Matcher, value: Any, scope: Scope) -> bool:
    """Return whether one key of a matcher holds."""
    match key:
        case "equals":
            return matches(test, value, scope)
        case "contains":
            return _contains(test, value)
        case "pattern":
            return _has_pattern(test, value)
        case "min" | "max":
            return _is_within_bound(key, test, _coerced(value, test, scope))
        case "near":
            number = _coerced(value, test, scope)
            return _is_number(number) and abs(_decimal(number) - _decimal(test)) <= _decimal(matcher.within)
        case "by":
            return _grew_by(test, scope.before, value)
        case "number":
            number = _last_number(value)
            return number is not None and matches(test, number, scope)
        case "one_of":
            return any(matches(option, value, scope) for option in test)
        case "not":
            return not matches(test, value, scope._replace(undecided=not scope.undecided))
        case "null":
            return (value is None) is test
        case "json":
            return _has_parts(test, value, scope)
        case "only":
            paths = [path.split(".") for path in matcher.tests["json"]]
            return _is_same_outside(paths, as_json(scope.before), as_json(value))
        case "same_json":
            return same_json(as_json(test), as_json(value))
        case "unordered":
            return _has_items(test, value, scope)
        case "ref":
            return _equals_ref(test, value, scope)
    return True  # `any`, and `within`, which `near` has used.


# Text


def _contains(test: str | list[str], value: Any) -> bool:
    phrases = [test] if isinstance(test, str) else test
    return isinstance(value, str) and all(_has_phrase(phrase.strip(), value) for phrase in phrases)


def _has_phrase(phrase: str, text: str) -> bool:
    """Return whether a text has a phrase as whole words or, if the phrase is a number, in any spelling."""
    if _phrase_pattern(phrase).search(text):
        return True
    number = as_number(phrase)
    return number is not None and not _LEADING_ZERO.match(phrase) and number in numbers_in(text)


@lru_cache(1024)
def _phrase_pattern(phrase: str) -> re.Pattern[str]:
    """Return a pattern that finds a phrase as whole words.

    "12" is in "12 bolts" and "is 12.", but not in "120", "1.12", "-12" or "12,000".
    A number and its unit may be written apart or together, so "64GB" is in "64 GB".
    """
    parts = []
    for part in _BEFORE_A_UNIT.split(phrase):
        parts.append(r"\s++".join(map(re.escape, part.split())))
    pattern = r"(?:[-\u2010\u2011]|\s*+)".join(parts)
    if phrase[0].isdigit():
        pattern = NOT_INSIDE_A_NUMBER + pattern
    if phrase[0].isalnum():
        pattern = r"(?<![^\W_])" + pattern
    if phrase[-1].isalnum():
        pattern += r"(?![^\W_])"
    if phrase[-1].isdigit():
        pattern += r"(?![.,]\d)"
    return re.compile(pattern, re.IGNORECASE)


def _has_pattern(pattern: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    without_surrogates = value.encode(errors="replace").decode()
    return compiled(pattern).isinstance_python(without_surrogates)


def _last_number(value: Any) -> int | float | None:
    """Return the last number in a text, or None if there is none."""
    if not isinstance(value, str):
        return None
    last = deque(numbers_in(value), maxlen=1)
    if not last:
        return None

    number = last[0]
    is_whole = number == number.to_integral_value()
    if is_whole and number.adjusted() < 100:  # int() is slow on a very long number.
        return int(number)
    return float(number)


# Numbers


def _is_within_bound(key: str, bound: Any, value: Any) -> bool:
    is_comparable = isinstance(value, str) if isinstance(bound, str) else _is_number(value)
    if not is_comparable:
        return False
    if key == "min":
        return bool(value >= bound)
    return bool(value <= bound)


def _grew_by(step: int | float, before: Any, after: Any) -> bool:
    """Return whether a number grew by a step, either in decimals or in floating point."""
    if not _is_number(before) or not _is_number(after):
        return False
    if _decimal(before) + _decimal(step) == _decimal(after):
        return True
    fits_a_float = abs(before) < 1e300
    return bool(fits_a_float and before + step == after)


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _decimal(number: Any) -> Decimal:
    """Return a number as it is written, so that 1.1 is within 0.1 of 1."""
    return Decimal(number if isinstance(number, int) else repr(number))


def _coerced(value: Any, wanted: Any, scope: Scope) -> Any:
    """Return a call's argument as the number that a tool would read, if a number is wanted."""
    if not scope.lax or isinstance(wanted, str):
        return value
    try:
        number = _AS_TOOLS_READ.validate_python(value)
    except ValidationError:
        return value
    return int(number) if isinstance(number, bool) else number


# JSON and refs


def _has_parts(wanted_by_path: dict[str, Any], value: Any, scope: Scope) -> bool:
    whole = as_json(value)
    if not isinstance(whole, dict | list):
        return False

    before = as_json(scope.before)
    for path, wanted in wanted_by_path.items():
        if not matches(wanted, json_part(whole, path), scope._replace(before=json_part(before, path))):
            return False
    return True


def same_json(one: Any, other: Any) -> bool:
    """Return whether two JSON values are equal. The order of keys doesn't count, and `true` is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_json, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _is_same_outside(paths: list[list[str]], before: Any, after: Any) -> bool:
    """Return whether two JSON values differ only at some paths, each given as its steps."""
    if [] in paths:
        return True
    if not isinstance(after, dict | list):
        return same_json(before, after)

    inner_paths = defaultdict(list)
    for step, *rest in paths:
        inner_paths[step].append(rest)

    old = _members(before)
    new = _members(after)
    for key in old.keys() | new.keys():
        if key in inner_paths:
            is_same = _is_same_outside(inner_paths[key], old.get(key), new.get(key))
        else:
            is_same = key in old and key in new and same_json(old[key], new[key])
        if not is_same:
            return False
    return True


def _members(value: Any) -> dict[str, Any]:
    """Return the members of a JSON object or list, by the steps that lead to them."""
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _has_items(wanted_items: list[Any], value: Any, scope: Scope) -> bool:
    """Return whether a value is a list of just the wanted items, in any order."""
    items = as_json(value)
    if not isinstance(items, list) or len(items) != len(wanted_items):
        return False

    scope = scope._replace(before=None)
    fits = []
    for item in items:
        fitting = [number for number, wanted in enumerate(wanted_items) if matches(wanted, item, scope)]
        fits.append(tuple(fitting))
    return None not in assign(fits, [1] * len(wanted_items))


def _equals_ref(ref: str, value: Any, scope: Scope) -> bool:
    name, _, column = ref.partition(".")
    if name not in scope.named:
        return scope.undecided

    row = scope.named[name]
    return row is not None and value is not None and bool(row.get(column) == value)


def as_json(value: Any) -> Any:
    """Return a text parsed as JSON, or None if it isn't JSON. Any other value is returned as it is."""
    if not isinstance(value, str):
        return value
    try:
        return from_json(value.encode(errors="replace"), allow_inf_nan=False)
    except ValueError:
        return None
