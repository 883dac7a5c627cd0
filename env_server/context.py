"""What a tool is given: the episode's database, clock and randomness."""

import uuid
from datetime import datetime
from itertools import repeat
from random import Random
from typing import Any

from mcpyard.changes import Row
from mcpyard.env_server.queries import select, strict_limits
from mcpyard.env_server.schema import quote, values_clause
from mcpyard.env_server.store import Store


class Context:
    """A tool's first argument.

    Every method runs inside the call's transaction. Parameters fill the `?` marks in order.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def now(self) -> datetime:
        """The episode's time in UTC, which is also `'now'` in SQL."""
        return self._store.now

    @property
    def random(self) -> Random:
        """A source of randomness that is the same whenever the episode is played again."""
        return self._store.random

    def new_id(self) -> str:
        """Return a UUID that is the same whenever the episode is played again."""
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def execute(self, sql: str, *parameters: Any) -> int:
        """Run an INSERT, UPDATE or DELETE, and return how many rows it touched. A SELECT touches none."""
        db = self._store.db
        total_before = db.total_changes()
        db.execute(sql, parameters).fetchall()
        if db.total_changes() == total_before:
            return 0  # `changes` may still hold the count of an earlier write, even another episode's.
        return db.changes()

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        """Return each row of a query as a dict."""
        cursor = self._store.db.execute(sql, parameters)
        first = cursor.fetchone()
        if first is None:
            return []
        # The columns' names can be read only while the query is still running.
        names = [name for name, _ in cursor.get_description()]
        pairs_by_row = map(zip, repeat(names), [first, *cursor])
        return list(map(dict, pairs_by_row))  # A comprehension would take nearly twice as long.

    def row(self, sql: str, *parameters: Any) -> Row | None:
        """Return the first row of a query, or None."""
        rows = self.rows(sql, *parameters)
        return rows[0] if rows else None

    def value(self, sql: str, *parameters: Any) -> Any:
        """Return the first column of the first row, or None."""
        rows = self._store.db.execute(sql, parameters).fetchall()
        return rows[0][0] if rows else None

    def count(self, table: str) -> int:
        """Return how many rows a table has. Unlike `count(*)`, this takes no longer for a large one."""
        return self._store.count(table)

    def untrusted_rows(self, sql: str, *, max_rows: int = 100, seconds: float = 1) -> list[Row]:
        """Return the first rows of a SELECT that the agent wrote. Anything wrong with it refuses the call."""
        with strict_limits(self._store.db, seconds):
            return select(self._store.db, sql, max_rows)

    def insert(self, table: str, /, **values: Any) -> Row:
        """Add a row and return it, with its id and defaults filled in."""
        sql = f"INSERT INTO {quote(table)} {values_clause(values)} RETURNING *"
        return self.rows(sql, *values.values())[0]
