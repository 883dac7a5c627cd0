"""Notice and undo changes to Python objects, by keeping what each one refers to. Nothing is copied deeply."""

import enum
import random
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from operator import is_
from typing import Any, NamedTuple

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

    __slots__ = ("_accessor", "contents", "node")

    def __init__(self, node: Any, accessor: Accessor) -> None:
        self.node = node
        self.contents = accessor.read(node)
        self._accessor = accessor

    def is_current(self) -> bool:
        """Return whether the object still refers to the very same objects, in the same order."""
        now = self._accessor.read(self.node)
        if self._accessor.compares_values:
            return now == self.contents
        return len(now) == len(self.contents) and all(map(is_, now, self.contents))

    def restore(self) -> None:
        if not self.is_current():
            self._accessor.write(self.node, self.contents)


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


class WatchedDict(dict[Any, Any]):
    """A large table, which notes the rows that a call has reached. No other row can have changed."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.reached: set[Any] = set()
        self.was_written = False

    def __iter__(self) -> Iterator[Any]:
        # With this, `dict(table)` and `{**table}` go through `__getitem__`.
        return super().__iter__()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (dict(self),)  # A copy is a plain dict.


def _watch(name: str, *, one_row: bool, writes: bool) -> None:
    """Give `WatchedDict` a method that notes which rows it reaches, and then does what a dict's does."""
    plain = getattr(dict, name)

    def method(self: WatchedDict, /, *args: Any, **kwargs: Any) -> Any:
        self.was_written |= writes
        if one_row:
            self.reached.add(args[0])
            return plain(self, *args, **kwargs)

        self.reached.update(dict.keys(self))
        try:
            return plain(self, *args, **kwargs)
        finally:
            if writes:
                self.reached.update(dict.keys(self))

    setattr(WatchedDict, name, method)


for _name in ("__getitem__", "get"):
    _watch(_name, one_row=True, writes=False)
for _name in ("__setitem__", "__delitem__", "pop", "setdefault"):
    _watch(_name, one_row=True, writes=True)
for _name in ("values", "items", "copy", "__or__", "__ror__"):
    _watch(_name, one_row=False, writes=False)
for _name in ("update", "clear", "popitem", "__ior__"):
    _watch(_name, one_row=False, writes=True)
