"""Keep compiled seeds, and what is built on them, within a memory budget."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

MAX_SEEDS = 1200
MAX_BYTES = 512 * 2**20


class SeedCache(Generic[T]):
    """A cache that drops the least recently used values. The newest stays, however large it is."""

    def __init__(self, max_values: int = MAX_SEEDS, max_bytes: int = MAX_BYTES) -> None:
        self._max_values = max_values
        self._max_bytes = max_bytes
        self._bytes = 0
        self._values: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        """Return a value, or None if it was never added or has been dropped."""
        with self._lock:
            found = self._values.get(key)
            if found is None:
                return None
            self._values.move_to_end(key)
            return found[0]

    def add(self, key: Hashable, value: T, size: int) -> None:
        """Keep a value that takes `size` bytes."""
        with self._lock:
            _, replaced_size = self._values.pop(key, (None, 0))
            self._values[key] = (value, size)
            self._bytes += size - replaced_size
            while len(self._values) > 1 and self._is_over_budget():
                _, (_, oldest_size) = self._values.popitem(last=False)
                self._bytes -= oldest_size

    def _is_over_budget(self) -> bool:
        return len(self._values) > self._max_values or self._bytes > self._max_bytes
