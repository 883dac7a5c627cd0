"""The range of a value that moves with the clock, over the ticks at which a right agent may write it."""

from contextlib import suppress
from datetime import UTC, datetime, time
from typing import Any

from mcpyard.grader.traces import Versions


def time_range(versions: Versions, steps: int) -> tuple[Any, Any] | None:
    """Return a time's least and greatest value over the first `steps` of the later ticks.

    Return None for a value that doesn't move there, or whose order isn't that of numbers or ISO 8601.
    """
    if versions.is_generated:
        return None

    values = [versions.stopped, *versions.later[:steps]]
    are_numbers = all(type(value) in (int, float) for value in values)
    if not are_numbers and not all(_moment(value) is not None for value in values):
        return None

    low = min(values)
    high = max(values)
    if low == high or not is_between(versions.real, low, high):
        return None
    return low, high


def is_between(value: Any, low: Any, high: Any) -> bool:
    """Return whether a value is in a range of numbers or of text."""
    if not isinstance(value, str | int | float) or isinstance(value, str) != isinstance(low, str):
        return False
    return bool(low <= value <= high)


def seconds_after(clock: datetime, versions: Versions) -> float | None:
    """Return how long after its call a time lies, or None for a value that doesn't keep the clock's pace."""
    if versions.is_generated or not versions.later:
        return None

    start = versions.stopped
    next_tick = versions.later[0]
    if type(start) in (int, float) and type(next_tick) in (int, float) and next_tick > start:
        units_per_second = next_tick - start
        return float(start / units_per_second - clock.timestamp())

    moment = _moment(start)
    if moment is None or next_tick == start:
        return None
    if isinstance(moment, time):
        moment = datetime.combine(clock.astimezone(UTC).date(), moment)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - clock).total_seconds()


def _moment(value: Any) -> datetime | time | None:
    """Return the date or the time of day that a text gives in ISO 8601, if it does."""
    if not isinstance(value, str):
        return None
    with suppress(ValueError):
        return datetime.fromisoformat(value)
    with suppress(ValueError):
        return time.fromisoformat(value)
    return None
