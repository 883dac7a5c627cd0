"""A run's index in SQLite: one row an episode. It is rebuilt from the episodes' files wherever it differs."""

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import apsw

from mcpyard.results import Result, Status


class Summary(NamedTuple):
    """What statistics need of an episode."""

    task: str
    attempt: int
    status: Status
    score: float | None
    ending: str | None
    calls: int
    seconds: float
    input_tokens: int | None
    output_tokens: int | None
    retries: int
    reason: str
    agent: str
    task_checksum: str
    state_hash: str | None
    answer: str | None
    scores: str
    """The named scores as a JSON object, which fits in one column."""
    service_refusal: str
    family: str | None = None

    @classmethod
    def of(cls, result: Result) -> Self:
        tokens = result.tokens or {}
        return cls(
            task=result.task,
            family=result.family,
            attempt=result.attempt,
            status=result.status,
            score=result.score,
            ending=result.ending,
            calls=len(result.calls),
            seconds=result.seconds,
            input_tokens=tokens.get("input"),
            output_tokens=tokens.get("output"),
            retries=len(result.retried),
            reason=result.reasons[0][:500] if result.reasons else "",
            agent=result.agent[:500],
            task_checksum=result.task_checksum,
            state_hash=result.state_hash,
            answer=result.answer,
            scores=json.dumps(result.scores),
            service_refusal=result.service_refusal[:500],
        )

    @property
    def named_scores(self) -> dict[str, float]:
        scores: dict[str, float] = json.loads(self.scores)
        return scores


_COLUMNS = ", ".join([*Summary._fields, "stamp"])
BATCH_ROWS = 100
"""How many rows are written at once. A transaction costs as much as saving an episode."""


class RunIndex:
    """A cache of a run's summaries. One that is locked, read-only or damaged costs time, never a result."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: apsw.Connection | None = None
        self._unwritten: dict[str, Summary] = {}
        self._adding = threading.Lock()

    def read(self) -> dict[str, Summary]:
        """Return each row by its stamp, which names one version of one result's file."""
        self._flush()
        try:
            rows = self._open().execute(f"SELECT {_COLUMNS} FROM episodes")
            return {row[-1]: Summary(*row[:-1]) for row in rows}
        except (apsw.CorruptError, apsw.NotADBError, apsw.SQLError):
            self.close()
            with suppress(OSError):
                self._path.unlink()
        except apsw.Error:
            pass
        return {}

    def add(self, stamp: str, row: Summary) -> None:
        """Add a row, which is written with the next batch or when the index is closed.

        Several threads may add rows at once.
        """
        with self._adding:
            self._unwritten[stamp] = row
            if len(self._unwritten) >= BATCH_ROWS:
                self._flush()

    def write(self, rows: dict[str, Summary], drop: Iterable[str] = ()) -> None:
        """Add rows by their stamps, and delete those whose stamps are in `drop`."""
        marks = ", ".join("?" * (len(Summary._fields) + 1))
        with suppress(apsw.Error), self._open() as database:
            for stamp in drop:
                database.execute("DELETE FROM episodes WHERE stamp = ?", (stamp,))
            for stamp, row in rows.items():
                database.execute(f"REPLACE INTO episodes ({_COLUMNS}) VALUES ({marks})", (*row, stamp))

    def close(self) -> None:
        self._flush()
        if self._connection:
            self._connection.close()
            self._connection = None

    def _flush(self) -> None:
        if self._unwritten:
            self.write(self._unwritten)
            self._unwritten = {}

    def _open(self) -> apsw.Connection:
        if self._connection is None:
            connection = apsw.Connection(str(self._path.absolute()))
            connection.set_busy_timeout(1000)
            connection.execute(
                "PRAGMA synchronous = OFF;"
                f"CREATE TABLE IF NOT EXISTS episodes ({_COLUMNS} UNIQUE, PRIMARY KEY (task, attempt))"
            )
            self._connection = connection
        return self._connection
