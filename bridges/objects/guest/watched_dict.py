"""The dict that stands in for a large table, so that a call is checked only against the rows it reached."""

from collections.abc import ItemsView, Iterator, ValuesView
from typing import Any


class WatchedDict(dict[Any, Any]):
    """A large table, which notes the rows that a call has reached. No other row can have changed."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.reached: set[Any] = set()
        self.was_written = False

    def __iter__(self) -> Iterator[Any]:
        # With this, `dict(table)` and `{**table}` go through `__getitem__`.
        return super().__iter__()

    def values(self) -> Any:
        return _Values(self)

    def items(self) -> Any:
        return _Items(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (dict(self),)  # A copy is a plain dict.


class _Values(ValuesView[Any]):
    """Looks each row up in turn, so a search that stops early reaches fewer of them."""

    _mapping: WatchedDict

    def __reversed__(self) -> Iterator[Any]:
        return (self._mapping[key] for key in reversed(self._mapping))


class _Items(ItemsView[Any, Any]):
    """The same for keys with their rows."""

    _mapping: WatchedDict

    def __reversed__(self) -> Iterator[Any]:
        return ((key, self._mapping[key]) for key in reversed(self._mapping))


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
for _name in ("copy", "__or__", "__ror__"):
    _watch(_name, one_row=False, writes=False)
for _name in ("update", "clear", "popitem", "__ior__"):
    _watch(_name, one_row=False, writes=True)
