"""A guarded SQLite connection that notes every row it touches. Episodes borrow one for each call.

Opening a connection and preparing its statements costs more than a whole short episode, and an idle
episode that holds none is only the pages that it wrote.
"""

from collections.abc import Callable
from random import Random
from typing import Any

import apsw

from mcpyard.deadline import time_is_up
from mcpyard.env_server.pages import Pages, PagesFile
from mcpyard.env_server.schema import Schema, Table
from mcpyard.errors import ToolError

MAX_VALUE_BYTES = 16 * 2**20
_VALUE_OVERHEAD_BYTES = 64
"""What each changed value counts for, on top of the length of a text or a blob."""
_STEPS_BETWEEN_CHECKS = 10_000

_SETUP = (
    "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;"
    " PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON"
)
# Anything else would change the schema, reach a file or end the call's transaction.
_ALLOWED_ACTIONS = {
    apsw.SQLITE_SELECT,
    apsw.SQLITE_RECURSIVE,
    apsw.SQLITE_INSERT,
    apsw.SQLITE_UPDATE,
    apsw.SQLITE_DELETE,
    apsw.SQLITE_SAVEPOINT,
}
_HARMLESS_PRAGMAS = {"data_version", "defer_foreign_keys", "foreign_key_list", "table_info", "table_xinfo"}

Values = tuple[Any, ...]
RowKey = tuple[str, Values]
"""A table's name and the values of a primary key."""
ChangedRows = dict[RowKey, tuple[Values | None, Values | None]]
"""Each changed row as it was and as it is. None stands for a row that is not there."""


class Connection:
    """A connection to one episode's pages at a time, from `begin` to `release`."""

    def __init__(self, schema: Schema, pages: Pages) -> None:
        self.bytes_left = 0
        """How many more bytes of rows may change. Below zero, the statement is stopped."""
        self.rolled_back = False
        self._tables = schema.tables
        self._touched: dict[RowKey, Values | None] = {}
        self._random: Callable[[], Random] = Random
        self._in_own_statement = False
        self._total_changes_at_begin = 0
        self._file = PagesFile(pages)

        self.db = self._file.connect()
        self.db.execute(_SETUP).fetchall()
        # Otherwise a statement is planned again for each new parameter, which costs more than running it.
        self.db.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        self.db.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        use_randomness(self.db, lambda: self._random())
        self.db.create_scalar_function("changes", self._last_count, 0)

        self.db.preupdate_hook(self._note_row)
        # A trigger or an interrupt can undo the transaction. A tool that goes on would then autocommit.
        self.db.set_rollback_hook(self._note_rollback)
        self.db.set_commit_hook(self._refuses_commit)
        self.db.set_progress_handler(self._is_over_limits, _STEPS_BETWEEN_CHECKS)
        self.db.authorizer = self._authorize

    def begin(self, pages: Pages, random: Callable[[], Random], bytes_left: int) -> None:
        """Start a transaction on an episode's pages, with nothing left over from the last borrower."""
        self._file.switch_to(pages)
        self._random = random
        self.bytes_left = bytes_left
        self.rolled_back = False
        self._total_changes_at_begin = self.db.total_changes()
        self.db.set_last_insert_rowid(0)
        self.control("BEGIN")

    @property
    def has_written(self) -> bool:
        """Whether this transaction has written to any table, graded or not."""
        return self.db.total_changes() != self._total_changes_at_begin

    def release(self) -> bool:
        """Undo whatever wasn't committed, and return whether another episode may have the connection."""
        self._touched = {}
        self.bytes_left = 0
        if self.db.in_transaction:
            self.control("ROLLBACK")
        # A query that was left half read would go on seeing this episode's pages.
        return self.db.txn_state() == apsw.SQLITE_TXN_NONE

    def control(self, statement: str) -> None:
        """Run BEGIN, COMMIT or ROLLBACK, which a tool may not."""
        self._in_own_statement = True
        try:
            # A cached statement skips the authorizer, so ours must not have the same text as a tool's.
            self.db.execute(f"/* mcpyard */ {statement}")
        finally:
            self._in_own_statement = False

    def changed_rows(self) -> ChangedRows:
        """Return the rows that this transaction has changed.

        Each touched row is read back, so a failed statement or an undone savepoint leaves no trace.
        """
        rows = {}
        for (name, key), before in self._touched.items():
            after = self._read(self._tables[name], key)
            if after != before:
                rows[name, key] = (before, after)
        return rows

    def _read(self, table: Table, key: Values) -> Values | None:
        if None in key:
            raise ToolError(f"A row of {table.name} needs its {' and '.join(table.key)}.")
        for found in self.db.execute(table.select_one, key).fetchall():
            if table.key_of(found) == key:  # Under a collation such as NOCASE, other keys are found too.
                return found
        return None

    def _last_count(self, *_: Any) -> int:
        """Stand in for SQL's `changes()`, which would give the count of the connection's last borrower."""
        return self.db.changes() if self.has_written else 0

    def _note_row(self, update: apsw.PreUpdate) -> None:
        """Remember a row as it was when the transaction first touched it, and charge for the change."""
        table = self._tables.get(update.table_name)
        if table is None or self.bytes_left < 0:
            return

        old = update.old
        if old:
            self._touched.setdefault((table.name, table.key_of(old)), old)
            self.bytes_left -= _size(old)
        new = update.new
        if new:
            self._touched.setdefault((table.name, table.key_of(new)), None)
            self.bytes_left -= _size(new)

    def _note_rollback(self) -> None:
        self.rolled_back = True

    def _refuses_commit(self) -> bool:
        return not self._in_own_statement

    def _is_over_limits(self) -> bool:
        return self.bytes_left < 0 or time_is_up()

    def _authorize(self, action: int, subject: str | None, detail: str | None, *_: str | None) -> int:
        if self._in_own_statement or _is_allowed(action, subject, detail):
            return apsw.SQLITE_OK
        return apsw.SQLITE_DENY


def _is_allowed(action: int, subject: str | None, detail: str | None) -> bool:
    """Return whether a tool's SQL may do something."""
    if action == apsw.SQLITE_PRAGMA:
        return subject in _HARMLESS_PRAGMAS
    if action == apsw.SQLITE_READ:
        # Full-text search needs that pragma for itself. As a table, it would count other episodes' writes.
        return str(subject).lower() != "pragma_data_version"
    if action == apsw.SQLITE_FUNCTION:
        return detail != "total_changes"  # That function counts other episodes' changes too.
    return action in _ALLOWED_ACTIONS


def _size(row: Values) -> int:
    size = _VALUE_OVERHEAD_BYTES * len(row)
    for value in row:
        if isinstance(value, (str, bytes)):
            size += len(value)
    return size


def use_randomness(db: apsw.Connection, source: Callable[[], Random]) -> None:
    """Make SQL's `random()` and `randomblob()` repeatable."""

    def random(*_: Any) -> int:
        return source().getrandbits(64) - 2**63

    def randomblob(*arguments: Any) -> bytes:
        size = max(int(arguments[0] or 0), 1)
        # One byte over the limit is enough for SQLite to refuse the value.
        return source().randbytes(min(size, MAX_VALUE_BYTES + 1))

    db.create_scalar_function("random", random, 0)
    db.create_scalar_function("randomblob", randomblob, 1)
