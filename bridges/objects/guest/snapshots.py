"""Notice and undo changes to Python objects, by keeping what each one refers to. Nothing is copied deeply."""

import enum
import random
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from operator import is_
from typing import Any, NamedTuple

from mcpyard.bridges.objects.guest.watched_dict import WatchedDict

_UNSET = object()
_IS_BUILT_IN = 1 << 8
"""CPython's flag for a type that is written in C, and whose instances may hold what we can't see."""
_CODE = (
    type,
    enum.Enum,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodType,
    types.ModuleType,
)
_TRANSPARENT = {
    object,
    dict,
    OrderedDict,
    defaultdict,
    list,
    deque,
    set,
    tuple,
    frozenset,
    types.SimpleNamespace,
}


class UnsupportedState(TypeError):
    """The state holds an object whose changes could be neither seen nor undone."""


class Accessor(NamedTuple):
    """How to read all that an object refers to, and how to put that back."""

    read: Callable[[Any], list[Any]]
    write: Callable[[Any, list[Any]], None]
    compares_values: bool = False


class Snapshot:
    """One aspect of one object, such as its items or its attributes, as it was at some time."""

    __slots__ = ("accessor", "contents", "node")

    def __init__(self, node: Any, accessor: Accessor) -> None:
        self.node = node
        self.contents = accessor.read(node)
        self.accessor = accessor

    def is_current(self) -> bool:
        """Return whether the object still refers to the very same objects, in the same order."""
        now = self.accessor.read(self.node)
        if self.accessor.compares_values:
            return now == self.contents
        return len(now) == len(self.contents) and all(map(is_, now, self.contents))

    def restore(self) -> None:
        if not self.is_current():
            self.accessor.write(self.node, self.contents)


class SnapshotGroup:
    """Some snapshots that are checked and restored together.

    A tool that searches a table reaches thousands of objects. Once a group has been found current, it notes
    all that they refer to in one flat list, which compiled loops compare several times faster.
    """

    def __init__(self, snapshots: Iterable[Snapshot] = ()) -> None:
        self.snapshots = tuple(snapshots)
        self._flat: _FlatView | None = None

    def is_current(self) -> bool:
        if self._flat is not None and self._flat.is_current():
            return True
        if not all(map(Snapshot.is_current, self.snapshots)):
            return False
        with suppress(AttributeError):  # A slot is unset.
            self._flat = _FlatView(self.snapshots)
        return True

    def restore(self) -> None:
        if self._flat is None or not self._flat.is_current():
            for snapshot in self.snapshots:
                snapshot.restore()


class _FlatView:
    """What some objects refer to. If it is current they are unchanged, though the reverse doesn't hold."""

    def __init__(self, snapshots: Iterable[Snapshot]) -> None:
        self._containers = []
        self._others = []
        by_getter: dict[Callable[[Any], Any], list[Any]] = defaultdict(list)
        for snapshot in snapshots:
            node = snapshot.node
            if snapshot.accessor.read is _read_own_dict:
                by_getter[vars].append(node)
            elif snapshot.accessor.read is _read_slots:
                for slot in _slots(node.__class__):
                    by_getter[slot.__get__].append(node)
            elif type(node) in (dict, list, set, tuple):
                self._containers.append(node)
            else:
                self._others.append(snapshot)
        self._dicts = [node for node in self._containers if type(node) is dict]
        self._getters = list(by_getter)
        self._owners = list(by_getter.values())
        self._lengths = list(map(len, self._containers))
        self._contents = list(self._read())

    def _read(self) -> Iterator[Any]:
        return chain(
            *self._containers, *map(dict.values, self._dicts), *map(map, self._getters, self._owners)
        )

    def is_current(self) -> bool:
        if list(map(len, self._containers)) != self._lengths:
            return False
        try:
            is_same = all(map(is_, self._read(), self._contents))
        except AttributeError:
            return False
        return is_same and all(map(Snapshot.is_current, self._others))


def snapshots_of(node: Any) -> list[Snapshot]:
    """Return the snapshots of one object, without those of the objects in it."""
    return [Snapshot(node, accessor) for accessor in _accessors(node.__class__)]


def walk(roots: Iterable[Any], boundary: Collection[int] = ()) -> Iterator[Snapshot]:
    """Yield the snapshots of all that some objects lead to, short of the objects with the `boundary` ids."""
    seen = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        accessors = _accessors(node.__class__)
        if not accessors or id(node) in seen or id(node) in boundary:
            continue
        seen.add(id(node))
        for accessor in accessors:
            snapshot = Snapshot(node, accessor)
            yield snapshot
            if not accessor.compares_values:
                pending += snapshot.contents


def is_mutable(value: Any) -> bool:
    """Return whether a value can change, or can hold one that can."""
    return bool(_accessors(value.__class__))


def attributes(node: Any) -> dict[str, Any]:
    """Return an object's attributes, those in slots included."""
    found = dict(getattr(node, "__dict__", {}))
    for slot in _slots(node.__class__):
        with suppress(AttributeError):
            found[slot.__name__] = slot.__get__(node)
    return found


@cache
def _accessors(cls: Any) -> tuple[Accessor, ...]:
    """Return the ways in which a class's instances can change, or raise `UnsupportedState`."""
    if issubclass(cls, _CODE) or cls is object:
        return ()
    if issubclass(cls, random.Random):
        return (Accessor(lambda node: [node.getstate()], lambda node, saved: node.setstate(*saved), True),)

    built_in = next(base for base in cls.__mro__ if base.__flags__ & _IS_BUILT_IN)
    if built_in not in _TRANSPARENT:
        is_value = built_in is type(None) or built_in.__hash__ not in (None, object.__hash__)
        if is_value:
            return ()
        name = f"{cls.__module__}.{cls.__qualname__}"
        raise UnsupportedState(f"The state holds a {name}, whose changes can't be undone. Use plain objects.")

    accessors = []
    if issubclass(cls, dict):
        accessors.append(_dict_accessor(built_in))
    elif issubclass(cls, set):
        accessors.append(Accessor(lambda node: sorted(node, key=id), _write_set))
    elif issubclass(cls, list | deque):
        accessors.append(Accessor(list, _write_list))
    elif issubclass(cls, tuple | frozenset):
        accessors.append(Accessor(list, lambda node, saved: None))
    if cls.__dictoffset__ and cls is not WatchedDict:
        accessors.append(Accessor(_read_own_dict, _write_own_dict))
    if _slots(cls) and cls is not WatchedDict:
        accessors.append(Accessor(_read_slots, _write_slots))
    return tuple(accessors)


def _dict_accessor(base: Any) -> Accessor:
    """Use the built-in class's methods, which a subclass's side effects don't reach."""

    def read(node: Any) -> list[Any]:
        return [*base.keys(node), *base.values(node)]

    def write(node: Any, saved: list[Any]) -> None:
        count = len(saved) // 2
        base.clear(node)
        base.update(node, zip(saved[:count], saved[count:], strict=True))

    return Accessor(read, write)


def _write_set(node: set[Any], saved: list[Any]) -> None:
    node.clear()
    node.update(saved)


def _write_list(node: Any, saved: list[Any]) -> None:
    node.clear()
    node.extend(saved)


def _read_own_dict(node: Any) -> list[Any]:
    return [node.__dict__]


def _write_own_dict(node: Any, saved: list[Any]) -> None:
    object.__setattr__(node, "__dict__", saved[0])


@cache
def _slots(cls: Any) -> list[Any]:
    slots = []
    for base in cls.__mro__:
        if not base.__flags__ & _IS_BUILT_IN:
            slots += [each for each in vars(base).values() if isinstance(each, types.MemberDescriptorType)]
    return slots


def _read_slots(node: Any) -> list[Any]:
    values = []
    for slot in _slots(node.__class__):
        try:
            values.append(slot.__get__(node))
        except AttributeError:
            values.append(_UNSET)
    return values


def _write_slots(node: Any, saved: list[Any]) -> None:
    for slot, value in zip(_slots(node.__class__), saved, strict=True):
        slot.__set__(node, value)
        if value is _UNSET:
            slot.__delete__(node)
