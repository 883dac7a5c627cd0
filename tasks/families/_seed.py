"""A starting state that a family writes row by row."""

from collections import defaultdict
from datetime import date, timedelta
from random import Random

from mcpyard.tasks.families._parts import Row

TODAY = date(2026, 1, 1)
"""The day on a task's default clock."""


def day(offset: int) -> str:
    """Return the date so many days after today."""
    return str(TODAY + timedelta(days=offset))


class SeedRows:
    """The rows of one instance. Their ids and order are random, so that a row's place gives nothing away."""

    def __init__(self, random: Random, environment: str, reads: list[str]) -> None:
        self.random = random
        self._environment = environment
        self._reads = reads
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._ids = random.sample(range(100, 1000), 40)

    def setup(self, *writes: str) -> Row:
        """Return the keys of a task that starts with these rows, and offers every read and these writes."""
        seed = {table: self.random.sample(rows, len(rows)) for table, rows in self._rows.items()}
        return {"environment": self._environment, "seed": seed, "tools": [*self._reads, *writes]}

    def new_id(self) -> int:
        """Return a number that no row has. There are forty."""
        return self._ids.pop()

    def add(self, table: str, row: Row) -> Row:
        """Add a row, and return it."""
        self._rows[table].append(row)
        return row

    def count(self, table: str) -> int:
        """Return how many rows a table has so far."""
        return len(self._rows[table])
