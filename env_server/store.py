"""One episode's private database: transactions, a repeatable clock and randomness, and net changes."""

import math
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any, NamedTuple, TypeVar

import apsw

from mcpyard.changes import Change, Row
from mcpyard.deadline import Timer
from mcpyard.env_server.connection import ChangedRows, Connection, RowKey, Values
from mcpyard.env_server.pages import Pages, sql_time
from mcpyard.env_server.schema import Schema, as_row, quote
from mcpyard.errors import ToolError

MAX_CHANGED_BYTES = 32 * 2**20
"""The most that an episode may change, counting old and new rows. This bounds an episode's memory."""

T = TypeVar("T")


class StoreSnapshot(NamedTuple):
    """All that a store has beyond its seed, as plain data."""

    written_pages: dict[int, bytes]
    file_size: int
    writes: int
    bytes_left: int
    net_changes: ChangedRows
    growth: dict[str, int]


class Store:
    """A database that borrows a connection from its schema's pool for each transaction."""

    def __init__(self, schema: Schema, pages: Pages, start: datetime, seed_hash: str) -> None:
        self.schema = schema
        self._pages = pages
        self._start = start
        self._seed_hash = seed_hash
        self._writes = 0  # The transactions that have changed a row.
        self._bytes_left = MAX_CHANGED_BYTES
        self._net_changes: ChangedRows = {}
        self._growth: dict[str, int] = {}  # How many more rows each table has than in the seed.
        self._random: Random | None = None
        self._stopped_at: int | None = None
        self.has_read_clock = False
        self.has_used_randomness = False
        self._borrowed: Connection | None = None

    @property
    def db(self) -> apsw.Connection:
        """The database, which is open only inside `transact`."""
        return self._connection.db

    @property
    def now(self) -> datetime:
        """The episode's time. Only a write moves it on, so a read never alters what a later write stores."""
        self.has_read_clock = True
        tick = self._writes if self._stopped_at is None else self._stopped_at
        return self._start.astimezone(UTC) + timedelta(seconds=tick)

    @property
    def random(self) -> Random:
        """The transaction's randomness. It differs by seed, or a frozen state's ids would recur."""
        if self._random is None:
            self.has_used_randomness = True
            self._random = Random(f"{self._seed_hash}:{self._writes}")
        return self._random

    def skip(self, writes: int) -> None:
        """Move the clock and the randomness on, as if so many calls had changed the state."""
        self._writes += writes

    def stop_clock(self, tick: int) -> None:
        """Hold the clock at so many seconds after its start. A snapshot doesn't keep that."""
        self._stopped_at = tick

    def skip_ids(self, table: str, last: int) -> None:
        """Make a table's generated ids go on from `last`."""
        sql = "DELETE FROM sqlite_sequence WHERE name = ?; INSERT INTO sqlite_sequence VALUES (?, ?)"
        self.transact(lambda: self.db.execute(sql, (table, table, last)))

    def transact(
        self, work: Callable[[], T], *, read_only: bool = False, timer: Timer | None = None
    ) -> tuple[T, list[Change]]:
        """Do all of `work` or, if it raises, none of it. Return its result and what it changed."""
        connection = self._borrow()
        self._random = None
        time_token = sql_time.set(self._timestamp)
        try:
            connection.begin(self._pages, lambda: self.random, self._bytes_left)
            result = _run_within_limits(connection, work, timer or Timer(math.inf, "the work"))
            rows = connection.changed_rows()
            if read_only and rows:
                raise RuntimeError("a read-only call changed the state")
            if read_only and connection.has_written:
                connection.control("ROLLBACK")  # Ungraded data, such as a full-text index, must stay too.
            else:
                connection.control("COMMIT")
            self._bytes_left = connection.bytes_left
        finally:
            sql_time.reset(time_token)
            self._give_back(connection)

        if not rows:
            return result, []
        self._writes += 1
        self._add_to_net_changes(rows)
        return result, self._as_changes(rows)

    def count(self, table: str) -> int:
        """Return how many rows a table has, inside `transact`.

        SQL's `count(*)` reads every row, so it runs once for a seed and its result is cached.
        """
        growth = self._growth.get(table, 0)
        for (name, _), (before, after) in self._connection.changed_rows().items():
            if name == table:
                growth += _growth(before, after)

        seed_counts = self._pages.seed.row_counts
        if table not in seed_counts:
            if table not in self.schema.tables:
                raise KeyError(f"there is no table {table!r}")
            seed_counts[table] = self.db.execute(f"SELECT count(*) FROM {quote(table)}").get - growth
        return seed_counts[table] + growth

    def changes(self, *, as_written: bool = False) -> list[Change]:
        """Return the net changes since the seed, by table and key or in the order of their first writes."""
        return self._as_changes(self._net_changes, as_written=as_written)

    def rows(self, *, as_stored: bool = False) -> dict[str, list[Row]]:
        """Return every table's rows, in the order that `Table.rows` gives."""

        def read() -> dict[str, list[Row]]:
            tables = self.schema.tables.values()
            return {table.name: table.rows(self.db, as_stored=as_stored) for table in tables}

        rows, _ = self.transact(read)
        return rows

    def index_rows(self, index: str) -> Counter[Values]:
        """Return the rows of a virtual table, or none if it is of a kind that can't list them."""
        query = f"SELECT * FROM {quote(index)}"
        try:
            rows, _ = self.transact(lambda: Counter(self.db.execute(query)))
        except apsw.Error:
            return Counter()
        return rows

    def snapshot(self) -> StoreSnapshot:
        """Return what the store has beyond its seed. Later calls don't change the snapshot."""
        return StoreSnapshot(
            written_pages=dict(self._pages.written),
            file_size=self._pages.size,
            writes=self._writes,
            bytes_left=self._bytes_left,
            net_changes=dict(self._net_changes),
            growth=dict(self._growth),
        )

    def restore(self, snapshot: StoreSnapshot) -> None:
        """Go on from the snapshot of a store that had the same seed, byte for byte."""
        self._pages = Pages(self._pages.seed, snapshot.written_pages, snapshot.file_size)
        self._writes = snapshot.writes
        self._bytes_left = snapshot.bytes_left
        self._net_changes = dict(snapshot.net_changes)
        self._growth = dict(snapshot.growth)

    @property
    def _connection(self) -> Connection:
        if self._borrowed is None:
            raise RuntimeError("the database is open only during a call")
        return self._borrowed

    def _borrow(self) -> Connection:
        """Take a connection out of the pool. `pop` is atomic, so no two threads get the same one."""
        if self._borrowed is not None:
            raise RuntimeError("an episode takes one call at a time")
        try:
            connection: Connection = self.schema.idle_connections.pop()
        except IndexError:
            connection = Connection(self.schema, self._pages)
        self._borrowed = connection
        return connection

    def _give_back(self, connection: Connection) -> None:
        self._borrowed = None
        is_reusable = connection.release()
        if is_reusable:
            self.schema.idle_connections.append(connection)

    def _timestamp(self) -> float:
        return self.now.timestamp()

    def _add_to_net_changes(self, rows: ChangedRows) -> None:
        for key, (before, after) in rows.items():
            table = key[0]
            self._growth[table] = self._growth.get(table, 0) + _growth(before, after)

            in_seed = before
            if key in self._net_changes:
                in_seed, _ = self._net_changes[key]
            if in_seed == after:
                del self._net_changes[key]
            else:
                self._net_changes[key] = (in_seed, after)

    def _as_changes(self, rows: ChangedRows, *, as_written: bool = False) -> list[Change]:
        keys = list(rows)
        if len(keys) > 1 and not as_written:
            keys.sort(key=_sort_key)

        changes = []
        for name, key in keys:
            table = self.schema.tables[name]
            old, new = rows[name, key]
            before = as_row(table.columns, old) if old else None
            after = as_row(table.columns, new) if new else None
            changes.append(Change.between(name, as_row(table.key, key), before, after))
        return changes


def _run_within_limits(connection: Connection, work: Callable[[], T], timer: Timer) -> T:
    """Return the result of `work`, or raise if it timed out, changed too much or lost its transaction."""
    try:
        result = timer.run(work)
    except apsw.InterruptError:
        if connection.bytes_left >= 0:
            raise timer.error() from None
    if connection.bytes_left < 0:
        raise ToolError(f"An episode may change at most {MAX_CHANGED_BYTES >> 20} MiB of rows.")
    if connection.rolled_back:
        raise RuntimeError("the tool went on after SQLite had rolled its transaction back")
    return result


def _growth(before: Values | None, after: Values | None) -> int:
    """Return how many rows a change adds to its table."""
    if before is None:
        return 1
    if after is None:
        return -1
    return 0


def _sort_key(row_key: RowKey) -> Any:
    """Order rows by table and key. As in SQLite, numbers come before text, and text before blobs."""
    table, key = row_key
    return table, [(isinstance(part, bytes), isinstance(part, str), part) for part in key]
