"""Choose the matcher for one value of a solution: all that the agent decides of it, and nothing else."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mcpyard.grader.times import time_range
from mcpyard.grader.traces import Versions
from mcpyard.grader.values import as_json, same_json
from mcpyard.grader.varying_text import shared_pattern

ANY = {"any": True}
NOT_NULL = {"null": False}
_TRUSTED_DIGITS = 13
_LEAST_SCALE = 10_000
"""A small float may be the difference of larger ones, and carry their rounding errors."""
_TINY = 1e-6


@dataclass(frozen=True)
class CellMatchers:
    """Makes matchers as a task file would give them: plain values, lists and dicts."""

    ref_for: Callable[[Versions], str | None]
    """Gives the `ref` for a value that is a generated id."""
    steps_for: Callable[[Versions], int]
    """Gives how many of the later ticks a time's matcher must cover."""

    def matcher(self, versions: Versions, before: Any = None) -> Any:
        """Return the matcher for a value. `before` is what its place held in the seed."""
        if ref := self.ref_for(versions):
            return {"ref": ref}

        parts = versions.parts()
        if isinstance(parts, list):
            return [self.matcher(part) for part in parts]
        if parts is not None and (paths := dict(self._paths(parts, as_json(before)))):
            return {"json": paths, "only": True}
        return self.plain_matcher(versions)

    def plain_matcher(self, versions: Versions) -> Any:
        """Return the matcher for a value as a whole, which refers to no row."""
        steps = self.steps_for(versions)
        seen = Versions(versions.real, versions.stopped, versions.moved, versions.later[:steps])
        if seen.is_constant:
            return _constant_matcher(seen.real)

        if bounds := time_range(seen, steps):
            return {"min": bounds[0], "max": bounds[1]}
        if pattern := shared_pattern(seen.all):
            return {"pattern": pattern}
        return ANY if None in seen.all else NOT_NULL

    def _paths(self, parts: dict[str, Versions], before: Any) -> Iterator[tuple[str, Any]]:
        """Yield each dotted path at which an object differs from `before`, with its matcher."""
        if not _can_name_paths(parts, before):
            return
        before = before if isinstance(before, dict) else {}

        for key, part in parts.items():
            if key in before and part.is_constant and same_json(before[key], part.real):
                continue
            matcher = self.matcher(part, before.get(key))
            is_object = isinstance(part.real, dict) and isinstance(matcher, dict) and "only" in matcher
            if is_object and not isinstance(before.get(key), str):
                for path, inner in matcher["json"].items():
                    yield f"{key}.{path}", inner
            else:
                yield key, matcher

        for key in before:
            if key not in parts:
                yield key, {"null": True}


def exact_matcher(value: Any) -> Any:
    """Return the matcher for exactly this value."""
    if value is None:
        return {"null": True}
    if isinstance(value, dict | list):
        return {"same_json": json.dumps(value, ensure_ascii=False)}
    return value


def _can_name_paths(parts: dict[str, Versions], before: Any) -> bool:
    """Return whether dotted paths can say how an object differs from an earlier value."""
    if isinstance(before, list):
        return False
    keys = [*parts, *before] if isinstance(before, dict) else list(parts)
    return not any("." in key for key in keys)


def _constant_matcher(value: Any) -> Any:
    if isinstance(value, float):
        return _near(value) if math.isfinite(value) else NOT_NULL
    if isinstance(value, str) and isinstance(as_json(value), dict | list):
        return {"same_json": value}
    return exact_matcher(value)


def _near(number: float) -> dict[str, float]:
    """Return a matcher that forgives the rounding errors of another order of sums, and no more."""
    scale = max(abs(number), _LEAST_SCALE)
    is_tiny_on_purpose = 0 < abs(number) < _TINY and float(f"{number:.{_TRUSTED_DIGITS}g}") == number
    if is_tiny_on_purpose:
        scale = abs(number)

    exponent = math.floor(math.log10(scale)) - _TRUSTED_DIGITS
    # Adding zero turns -0.0 into 0.0.
    return {"near": round(number, -exponent) + 0.0, "within": float(f"1e{exponent}")}
