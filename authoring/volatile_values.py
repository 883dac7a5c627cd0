"""Recognise the values in an episode's rows that come from the clock or from chance."""

import json
import re
from datetime import datetime, timedelta
from typing import Any

from mcpyard.authoring.volatile_columns import MILLISECONDS_FROM, Place, StateFacts, timestamp
from mcpyard.changes import Change
from mcpyard.grader.values import matches
from mcpyard.matchers import Matcher
from mcpyard.results import Result
from mcpyard.script import Step

UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_DAY = 86_400
_NEAR = 4000 * _DAY


class VolatileValues:
    """Judges the values of one episode. The clock ticks by a second for each call that writes."""

    def __init__(self, facts: StateFacts, steps: list[Step], result: Result) -> None:
        self._facts = facts
        self._ticks = len(result.calls)
        self._typed = json.dumps([step.arguments for step in steps], ensure_ascii=False).casefold()
        self._arguments = [call.arguments for call in result.calls if call.changes]

    def was_typed(self, value: Any) -> bool:
        """Return whether the value stands anywhere in the script's arguments."""
        return str(value).casefold() in self._typed

    def placeholder(self, change: Change, column: str) -> str | None:
        """Return a placeholder for a timestamp or random value, or None if the value is stable."""
        value = (change.after or {})[column]
        if value is None or (change.before and change.before.get(column) == value):
            return None
        if isinstance(value, str) and UUID.fullmatch(value):
            return None if self._is_seeded(value) or self.was_typed(value) else "a random id"

        place = (change.table, column)
        if abs(timestamp(value) - self._facts.clock) < _NEAR:
            # The offset is kept, because it may come from an argument.
            moment = None if self.was_typed(value) else self._moment(value, place)
            return moment and f"{moment[0]} seconds on"
        if place not in (self._facts.volatile or ()) or (isinstance(value, str) and self.was_typed(value)):
            return None
        return f"chance, around {self._quoted_in(value)}"

    def matcher(self, change: Change, column: str) -> dict[str, Any] | None:
        """Return a matcher for as much of a volatile value as the arguments decide."""
        value = (change.after or {})[column]
        if phrases := self._quoted_in(value):
            return {"contains": phrases[0] if len(phrases) == 1 else phrases}

        moment = self._moment(value, (change.table, column))
        if not moment or not moment[0]:
            return None

        offset, unit = moment
        start = int(self._facts.clock + offset)
        span = min(unit, 3600) if unit > 1 else self._ticks + 1
        if not isinstance(value, str):
            scale = 1000 if value > MILLISECONDS_FROM else 1
            return {"min": start * scale, "max": (start + span) * scale - 1}
        if unit == 1:
            back = start - int(timestamp(value))
            return {"min": _shifted(value, back), "max": _shifted(value, back + span - 1)}
        prefix = "2026-01-01" if unit == _DAY else "2026-01-01 09:00"
        return {"pattern": f"^{value[: len(prefix)]}"}

    def _is_seeded(self, value: str) -> bool:
        return any(value in row.values() for rows in self._facts.sample.values() for row in rows)

    def _moment(self, value: Any, place: Place) -> tuple[float, int] | None:
        """Return how many seconds a time lies after the clock, less the ticks, and its unit in seconds."""
        volatile = self._facts.volatile
        offset = timestamp(value) - self._facts.clock
        if not abs(offset) < _NEAR or (volatile is not None and place not in volatile):
            return None
        for unit in (_DAY, 60) if volatile else (_DAY,):
            if offset % unit <= self._ticks:
                return offset // unit * unit, unit
        known = [each for each in (volatile or {}).get(place, ()) if 0 <= offset - each <= self._ticks]
        return (max(known), 1) if known else None

    def _quoted_in(self, value: Any) -> list[str]:
        """Return the text arguments that a value contains, as a line of a log contains a message."""
        given = (each for arguments in self._arguments for each in arguments.values())
        words = {each for each in given if isinstance(each, str) and any(map(str.isalpha, each))}
        return sorted(each for each in words if each in str(value) and matches(Matcher(contains=each), value))


def _shifted(time: str, seconds: float) -> str:
    """Return a time moved by some seconds, in the same format."""
    moment = datetime.fromisoformat(time[:19]) + timedelta(seconds=seconds)
    return moment.isoformat(time[10], "seconds") + time[19:]
