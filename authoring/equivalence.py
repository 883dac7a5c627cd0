"""When two episodes end alike: in the same rows, but for generated ids and the clock's ticks."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from mcpyard.authoring.players import Player
from mcpyard.authoring.volatile_columns import MILLISECONDS_FROM, Place, timestamp
from mcpyard.changes import Change, Row, canonical
from mcpyard.grader.values import matches
from mcpyard.matchers import Matcher
from mcpyard.results import Result
from mcpyard.script import Script

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_DAY = 86_400
_NEAR = 4000 * _DAY
_ROUNDS = 4


class Likeness:
    """What in one episode's changes would differ if the same work were done in another order."""

    def __init__(
        self,
        player: Player,
        sample: dict[str, list[Row]],
        script: Script,
        result: Result,
        chosen: Collection[str] = (),
    ) -> None:
        """`chosen` names the tables whose keys come from an argument, though they look generated."""
        self.chosen = chosen
        self.changes, self._ids, self._varying = result.changes, player.catalog.ids, player.varying
        self._sample, self._clock, self._ticks = sample, player.task.clock.timestamp(), len(result.calls)
        self._typed = json.dumps([step.arguments for step in script.calls], ensure_ascii=False).casefold()
        self._arguments = [call.arguments for call in result.calls if call.changes]
        self._makers: dict[tuple[str, Any], int] = {}
        for index, change in enumerate(self.changes):
            if change.kind == "added" and len(change.key) == 1 and change.table not in chosen:
                [(column, value)] = change.key.items()
                if self._is_generated(change.table, column, value):
                    self._makers[self._identity(change.table, column, value)] = index

    @property
    def made(self) -> int:
        """How many rows have a generated key."""
        return len(self._makers)

    def maker(self, change: Change, column: str) -> int | None:
        """The added row whose generated id a column now holds."""
        value = (change.after or {})[column]
        if not isinstance(value, str | int) or (change.before and change.before.get(column) == value):
            return None
        return self._makers.get(self._identity(change.table, column, value))

    def varies(self, change: Change, column: str) -> str | None:
        """What is left of a value that comes from the clock or from chance."""
        value = (change.after or {})[column]
        if value is None or (change.before and change.before.get(column) == value):
            return None
        if isinstance(value, str) and _UUID.fullmatch(value):
            seeded = any(value in row.values() for rows in self._sample.values() for row in rows)
            return None if seeded or value in self._typed else "a random id"
        is_typed, place = str(value).casefold() in self._typed, (change.table, column)
        if abs(timestamp(value) - self._clock) < _NEAR:  # How far off a time is may come from an argument.
            moment = None if is_typed else self._moment(value, place)
            return moment and f"{moment[0]} seconds on"
        if place not in (self._varying or ()) or (is_typed and isinstance(value, str)):
            return None
        return f"chance, around {self._quoted_in(value)}"

    def steady_part(self, change: Change, column: str) -> dict[str, Any] | None:
        """A matcher for as much of a varying value as the arguments decide."""
        value = (change.after or {})[column]
        if phrases := self._quoted_in(value):
            return {"contains": phrases[0] if len(phrases) == 1 else phrases}
        if not (moment := self._moment(value, (change.table, column))) or not moment[0]:
            return None
        offset, unit = moment
        start, span = int(self._clock + offset), min(unit, 3600) if unit > 1 else self._ticks + 1
        if not isinstance(value, str):
            scale = 1000 if value > MILLISECONDS_FROM else 1
            return {"min": start * scale, "max": (start + span) * scale - 1}
        if unit == 1:
            back = start - int(timestamp(value))
            return {"min": _shifted(value, back), "max": _shifted(value, back + span - 1)}
        return {"pattern": f"^{value[: len('2026-01-01' if unit == _DAY else '2026-01-01 09:00')]}"}

    def generated_keys(self) -> dict[str, set[Any]]:
        """By table, apart from UUIDs."""
        keys = defaultdict(set)
        for change in (self.changes[index] for index in self._makers.values()):
            [value] = change.key.values()
            if not _UUID.fullmatch(str(value)):
                keys[change.table].add(value)
        return keys

    def _moment(self, value: Any, place: Place) -> tuple[float, int] | None:
        """How many seconds a time lies after the clock, less the ticks, and the unit that it is whole in."""
        offset = timestamp(value) - self._clock
        if not abs(offset) < _NEAR or (self._varying is not None and place not in self._varying):
            return None
        for unit in (_DAY, 60) if self._varying else (_DAY,):
            if offset % unit <= self._ticks:
                return offset // unit * unit, unit
        known = [each for each in (self._varying or {}).get(place, ()) if 0 <= offset - each <= self._ticks]
        return (max(known), 1) if known else None

    def _quoted_in(self, value: Any) -> list[str]:
        """The text arguments that stand in a value, as a message does in a line of a log."""
        given = (each for arguments in self._arguments for each in arguments.values())
        words = {each for each in given if isinstance(each, str) and any(map(str.isalpha, each))}
        return sorted(each for each in words if each in str(value) and matches(Matcher(contains=each), value))

    def signatures(self, rounds: int = _ROUNDS) -> list[bytes]:
        """One for each change. Each round tells rows apart by the rows one more reference away."""
        plain, links = [], []
        for change in self.changes:
            after = change.after or {}
            links.append({c: maker for c in after if (maker := self.maker(change, c)) is not None})
            cells = {c: self.varies(change, c) or [value] for c, value in after.items() if c not in links[-1]}
            plain.append(canonical([change.table, change.kind, change.before, cells]))
        labels = plain
        for _ in range(rounds if self._makers else 0):
            near: dict[int, list[bytes]] = defaultdict(list)
            for index, linked in enumerate(links):
                for column, maker in linked.items():
                    near[index].append(b">%b %b" % (column.encode(), labels[maker]))
                    near[maker].append(b"<%b %b" % (column.encode(), labels[index]))
            labels = [hashlib.sha256(b"\0".join([p, *sorted(near[i])])).digest() for i, p in enumerate(plain)]
        return labels

    def ending(self) -> bytes:
        return hashlib.sha256(b"\0".join(sorted(self.signatures()))).digest()

    def _is_generated(self, table: str, column: str, value: Any) -> bool:
        if isinstance(value, str):
            return any(map(str.isdigit, value)) and value.casefold() not in self._typed
        return isinstance(value, int) and (self._ids is None or self._ids[table].get(column) == table)

    def _identity(self, table: str, column: str, value: Any) -> tuple[str, Any]:
        """Text names one row wherever it stands. A number does so only in a column that holds ids."""
        if isinstance(value, str):
            return "", value
        return (f"{table}.{column}" if self._ids is None else self._ids[table].get(column, "")), value


def _shifted(time: str, seconds: float) -> str:
    """Written in the same way."""
    moment = datetime.fromisoformat(time[:19]) + timedelta(seconds=seconds)
    return moment.isoformat(time[10], "seconds") + time[19:]
