"""A database file that is a shared, read-only seed plus the pages that one episode has written."""

import os
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

import apsw

PAGE_SIZE = 4096
VFS_NAME = "mcpyard"
_UNIX_EPOCH_IN_JULIAN_MS = 210_866_760_000_000
_CHANGE_COUNTER = (16, 24)
"""The size and offset of the header bytes that SQLite reads to learn whether its cache is stale."""

# All connections share one VFS, so what it must know of the caller is in context variables: one per thread.
sql_time: ContextVar[Callable[[], float]] = ContextVar("sql_time")
"""What `'now'` means in SQL, in Unix seconds. SQLite asks the VFS for the time, and not the connection."""
_opening: ContextVar["PagesFile"] = ContextVar("opening")


@dataclass(slots=True)
class SharedSeed:
    """What all the episodes of one seed have in common."""

    database: bytes
    row_counts: dict[str, int] = field(default_factory=dict)
    """A cache of each table's size in the seed."""


class Pages:
    """One episode's database file: the pages that it has written, by number, over the seed's."""

    __slots__ = ("seed", "size", "written")

    def __init__(self, seed: SharedSeed, written: dict[int, bytes], size: int) -> None:
        self.seed = seed
        self.written = dict(written)
        self.size = size

    @classmethod
    def of(cls, database: bytes) -> Self:
        """Return the pages of a new seed."""
        return cls(SharedSeed(database), {}, len(database))

    def copy(self) -> "Pages":
        return Pages(self.seed, self.written, self.size)


class PagesFile:
    """SQLite's file interface, on one episode's pages at a time. SQLite only ever writes whole pages."""

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._has_switched = False

    def connect(self) -> apsw.Connection:
        """Open a connection whose database is this file."""
        flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI
        token = _opening.set(self)
        try:
            return apsw.Connection("file:episode?nolock=1", flags, VFS_NAME)
        finally:
            _opening.reset(token)

    def switch_to(self, pages: Pages) -> None:
        """Between transactions, switch to another episode. To SQLite, another process changed the file."""
        if pages is self._pages:
            return
        # SQLite's cache stays valid if the new file has the same bytes, as a fork's often has.
        is_same_file = pages.seed is self._pages.seed and pages.written == self._pages.written
        if not is_same_file:
            self._has_switched = True
        self._pages = pages

    def xRead(self, amount: int, offset: int) -> bytes:
        if self._has_switched and (amount, offset) == _CHANGE_COUNTER:
            self._has_switched = False
            return b"\xff" * amount  # Two episodes' own counters may well be equal.

        number, start = divmod(offset, PAGE_SIZE)
        page = self._pages.written.get(number)
        if page is not None:
            return page[start : start + amount]
        return self._pages.seed.database[offset : offset + amount]

    def xWrite(self, data: bytes, offset: int) -> None:
        self._pages.written[offset // PAGE_SIZE] = bytes(data)
        self._pages.size = max(self._pages.size, offset + PAGE_SIZE)

    def xTruncate(self, size: int) -> None:
        for number in list(self._pages.written):
            if number * PAGE_SIZE >= size:
                del self._pages.written[number]
        self._pages.size = size

    def xFileSize(self) -> int:
        return self._pages.size

    def xSectorSize(self) -> int:
        return PAGE_SIZE

    def xDeviceCharacteristics(self) -> int:
        return 0

    def xFileControl(self, operation: int, pointer: int) -> bool:
        return False

    def xSync(self, flags: int) -> None:
        pass

    def xUnlock(self, level: int) -> None:
        pass

    def xClose(self) -> None:
        pass


class _PagesVfs(apsw.VFS):
    """SQLite's view of the operating system: one `PagesFile`, and the episode's clock."""

    def xOpen(self, name: Any, flags: list[int]) -> Any:
        if not flags[0] & apsw.SQLITE_OPEN_MAIN_DB:
            raise apsw.CantOpenError("an episode has no files")
        return _opening.get()

    def xAccess(self, pathname: str, flags: int) -> bool:
        return False

    def xFullPathname(self, name: str) -> str:
        return name

    def xCurrentTimeInt64(self) -> int:
        clock = sql_time.get()
        return round(clock() * 1000) + _UNIX_EPOCH_IN_JULIAN_MS


_VFS = _PagesVfs(VFS_NAME, base="")  # It stays registered for as long as this reference lives.


def use_utc() -> None:
    """Make `localtime` mean what it does in a sandbox. This is process-wide, so only commands call it."""
    os.environ["TZ"] = "UTC"
    time.tzset()
