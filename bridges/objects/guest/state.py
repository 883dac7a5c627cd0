"""Many episodes on one set of Python objects.

The objects hold one episode's state at a time. An episode keeps snapshots of the rows that it has changed, so
switching to it undoes the last episode's rows and puts its own in place. A call is checked against the
snapshots of the rows that it could reach: all rows of the small tables, and those it looked up in large ones.
"""

import hashlib
import random
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from mcpyard.bridges.objects.guest.paths import Layout, as_json, find_layout
from mcpyard.bridges.objects.guest.snapshots import Snapshot, SnapshotGroup, is_mutable, snapshots_of, walk
from mcpyard.bridges.objects.guest.watched_dict import WatchedDict
from mcpyard.changes import Change, Row, as_keyed_row, canonical
from mcpyard.objects import ObjectEnvironment

LARGE_TABLE_ROWS = 100

T = TypeVar("T")
Place = tuple[str, Any]
"""A table's path, and a row's key or index."""

_RECORD = ""
"""The key of the one row that an object's own fields make."""
_ENTRIES = object()
"""In place of a key: which rows a large table holds."""


class StatePart(SnapshotGroup):
    """One row, with the snapshots of every object in it. A row that is gone has neither."""

    def __init__(self, row: Row | None = None, snapshots: Iterable[Snapshot] = ()) -> None:
        super().__init__(snapshots)
        self.row = row


@dataclass(frozen=True)
class Frame:
    """All of a state that is not inside a row."""

    layout: Layout
    part: StatePart
    small_rows: dict[Place, Any]
    """The object of each row that is not in a large table."""


_NO_ROW = StatePart()


class SharedObjects:
    """An environment's objects, with the snapshots of its seed."""

    def __init__(self, environment: ObjectEnvironment) -> None:
        self.root = environment.make_state()
        self.ignore = environment.ignore
        self.current: ObjectState | None = None
        self.large_tables: dict[str, WatchedDict] = {}
        self.place_by_id: dict[int, Place] = {}
        """For each object in a row of a large table, that row."""
        self._watch_large_tables()

        self.frame = self.read_frame()
        self.parts = {place: self.read_part(self.frame, place) for place in self.frame.small_rows}
        for name, table in self.large_tables.items():
            self.parts[name, _ENTRIES] = self.read_part(self.frame, (name, _ENTRIES))
            for key in table:
                self.parts[name, key] = self.read_part(self.frame, (name, key))
                for snapshot in self.parts[name, key].snapshots:
                    self.place_by_id[id(snapshot.node)] = (name, key)

        rows = sorted(canonical([name, part.row]) for (name, _), part in self.parts.items() if part.row)
        self.seed_hash = hashlib.sha256(b"\n".join(rows)).hexdigest()

    def _watch_large_tables(self) -> None:
        """Put a `WatchedDict` in place of each large dict whose rows can be reached only through it."""
        layout = find_layout(self.root, self.ignore)
        dicts = {name: table for name, table in layout.tables.items() if type(table) is dict}
        large = {name: table for name, table in dicts.items() if len(table) >= LARGE_TABLE_ROWS}
        if not large:
            return

        references: Counter[int] = Counter()
        for snapshot in walk([self.root]):
            references.update(id(each) for each in snapshot.contents if _can_change(each))
        for name, table in large.items():
            holder, field = layout.holders[name]
            fields = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
            is_shared = any(references[id(snapshot.node)] > 1 for snapshot in walk([table]))
            if fields.get(field) is table and not is_shared:
                self.large_tables[name] = WatchedDict(table)
                fields[field] = self.large_tables[name]

    def is_large(self, layout: Layout, name: str) -> bool:
        """Return whether a path still leads to the large table that the seed has there."""
        return name in self.large_tables and layout.tables.get(name) is self.large_tables[name]

    def read_frame(self) -> Frame:
        layout = find_layout(self.root, self.ignore)
        boundary = {id(table) for table in layout.tables.values()}
        snapshots = list(walk([self.root], boundary))
        rows: dict[Place, Any] = {(name, _RECORD): fields for name, fields in layout.records.items()}
        for name, table in layout.tables.items():
            if not self.is_large(layout, name):
                snapshots += snapshots_of(table)
                rows |= {(name, key): table[key] for key in _keys(table)}
        return Frame(layout, StatePart(None, snapshots), rows)

    def read_part(self, frame: Frame, place: Place) -> StatePart:
        name, key = place
        layout = frame.layout
        if key is _ENTRIES:
            return StatePart(None, snapshots_of(self.large_tables[name]))

        outer = frozenset(layout.ids)
        if name in layout.records and key == _RECORD:  # The frame has its snapshots.
            return StatePart(as_keyed_row(key, as_json(layout.records[name], self.ignore, outer)))
        if name not in layout.tables or key not in _keys(layout.tables[name]):
            return _NO_ROW

        table = layout.tables[name]
        value = dict.__getitem__(table, key) if isinstance(table, dict) else table[key]
        shown_key = key if type(key) in (str, int) else str(as_json(key))
        row = as_keyed_row(shown_key, as_json(value, self.ignore, outer))
        return StatePart(row, walk([value], outer))


def _can_change(value: Any) -> bool:
    """Return whether sharing a value matters. Equal tuples of constants are often one object."""
    if isinstance(value, tuple | frozenset):
        return any(map(_can_change, value))
    return is_mutable(value)


def _keys(table: Any) -> Any:
    return dict.keys(table) if isinstance(table, dict) else range(len(table))


_shared: WeakKeyDictionary[ObjectEnvironment, SharedObjects] = WeakKeyDictionary()


class ObjectState:
    """One episode's state. Only the work that `run` is given may touch the objects."""

    def __init__(self, environment: ObjectEnvironment) -> None:
        if environment not in _shared:
            random.seed(0)
            _shared[environment] = SharedObjects(environment)
        self.environment = environment
        self._objects = _shared[environment]
        self.seed_hash = self._objects.seed_hash
        self._frame = self._objects.frame
        self._parts: dict[Place, StatePart] = {}
        """The rows that differ from the seed's, or that can be reached without their large table."""
        self._random_state = random.Random(1).getstate()
        self.last_changes: list[Change] = []
        """What the last `run` changed."""

    def run(self, work: Callable[[Any], T], keep_after: tuple[type[BaseException], ...] = ()) -> T:
        """Return `work(state)`. If that raises, undo its changes, unless the error is in `keep_after`."""
        self._take_objects()
        self.last_changes = []
        random.setstate(self._random_state)
        try:
            result = work(self._objects.root)
        except keep_after:
            self._commit()
            raise
        except BaseException:
            self._roll_back()
            raise
        self._commit()
        return result

    def look(self, work: Callable[[Any], T]) -> T:
        """Return `work(state)`, and undo whatever it changes. It may use other states of these objects."""
        self._take_objects()
        try:
            return work(self._objects.root)
        finally:
            if self._objects.current is self:
                self._roll_back()

    def changes(self) -> list[Change]:
        """Return the net changes since the seed."""
        seed = self._objects.parts
        return _changes((place, seed.get(place, _NO_ROW), part) for place, part in self._parts.items())

    def tables(self) -> dict[str, list[Row]]:
        """Return every table's rows, in the order of their keys."""
        tables: dict[str, list[Row]] = {name: [] for name in self._frame.layout.tables}
        for (name, _), part in (self._objects.parts | self._parts).items():
            if part.row is not None:
                tables.setdefault(name, []).append(part.row)
        for rows in tables.values():
            rows.sort(key=lambda row: (isinstance(row["_key"], str), row["_key"]))
        return tables

    def _take_objects(self) -> None:
        """Make the objects hold this episode's state."""
        objects = self._objects
        last = objects.current
        if last is not self:
            if last is not None:
                objects.frame.part.restore()
                for place in last._parts:
                    objects.parts.get(place, _NO_ROW).restore()
            self._frame.part.restore()
            for part in self._parts.values():
                part.restore()
            objects.current = self

        for table in objects.large_tables.values():
            table.reached = set()
            table.was_written = False

    def _part(self, place: Place) -> StatePart:
        return self._parts.get(place) or self._objects.parts.get(place, _NO_ROW)

    def _reachable(self) -> set[Place]:
        """Return the rows that the last work can have changed."""
        places = {*self._frame.small_rows, *self._parts}
        for name, table in self._objects.large_tables.items():
            places.update((name, key) for key in table.reached)
            places.discard((name, _ENTRIES))
            if table.was_written:
                places.add((name, _ENTRIES))
        return places

    def _roll_back(self) -> None:
        self._frame.part.restore()
        for place in self._reachable():
            self._part(place).restore()

    def _commit(self) -> None:
        try:
            frame, parts = self._read_changed_parts()
        except BaseException:  # The work has stored something that the state can't hold.
            self._roll_back()
            raise
        self.last_changes = _changes((place, self._part(place), part) for place, part in parts.items())
        self._frame = frame
        self._parts |= parts
        self._random_state = random.getstate()

    def _read_changed_parts(self) -> tuple[Frame, dict[Place, StatePart]]:
        objects = self._objects
        changed = {place for place in self._reachable() if not self._part(place).is_current()}
        for name, table in objects.large_tables.items():
            if table.was_written:
                changed.update((name, key) for key in table.reached)

        frame = self._frame
        held: list[Snapshot] = []
        if not frame.part.is_current():
            frame = objects.read_frame()
            held += frame.part.snapshots
            changed |= self._moved_places(frame)

        parts = {place: objects.read_part(frame, place) for place in changed}
        for part in parts.values():
            held += part.snapshots

        # An object of a large table's row may now be held elsewhere, so that row is checked from now on.
        for snapshot in held:
            place = objects.place_by_id.get(id(snapshot.node))
            if place is not None and place not in parts:
                parts[place] = self._part(place)
        return frame, parts

    def _moved_places(self, frame: Frame) -> set[Place]:
        """Return the rows that may be new, gone or other objects, now that the frame has changed."""
        objects = self._objects
        old = self._frame.small_rows
        new = frame.small_rows
        places = old.keys() ^ new.keys()
        places.update(place for place in old.keys() & new.keys() if old[place] is not new[place])

        for name in objects.large_tables:
            if objects.is_large(self._frame.layout, name) != objects.is_large(frame.layout, name):
                places.update(place for place in (*objects.parts, *self._parts) if place[0] == name)
        return places


def _changes(versions: Iterable[tuple[Place, StatePart, StatePart]]) -> list[Change]:
    """Return a change for each row that differs, in a fixed order."""
    changes = []
    for (name, _), old, new in versions:
        row = new.row or old.row
        if row is not None and canonical(old.row) != canonical(new.row):
            changes.append(Change.between(name, {"_key": row["_key"]}, old.row, new.row))
    return sorted(changes, key=lambda change: canonical([change.table, change.key]))
