"""Run SQL that the environment's author didn't write: a task's check, or an agent's question."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import apsw

from mcpyard.changes import Row
from mcpyard.env_server.schema import as_row
from mcpyard.errors import ToolError

# SQLite can't be interrupted inside a function, and some take time by the square of their input.
_SMALL_VALUES = {apsw.SQLITE_LIMIT_LENGTH: 20_000, apsw.SQLITE_LIMIT_LIKE_PATTERN_LENGTH: 200}
_DATA_VERSION_COLUMNS: object = (("data_version", None),)
"""The columns of `PRAGMA data_version`, which counts other episodes' writes on a shared connection."""


def select(db: apsw.Connection, sql: str, max_rows: int, *, may_cache: bool = False) -> list[Row]:
    """Return the first rows of one SELECT. Raise `ToolError` for anything else.

    With `may_cache`, the connection may keep the prepared statement, for a query that runs many times.
    """
    names: list[str] = []

    def admit(cursor: apsw.Cursor, *_: Any) -> bool:
        """Before a statement runs, refuse it unless it is the first and a SELECT. Note its columns."""
        if not cursor.has_vdbe:  # Only a comment.
            return True
        is_select = cursor.is_readonly and bool(cursor.description)
        is_connection_counter = is_select and cursor.get_description() == _DATA_VERSION_COLUMNS
        if names or not is_select or is_connection_counter:
            raise ToolError("Only one SELECT can be run.")
        for number, (name, _type) in enumerate(cursor.get_description(), 1):
            names.append(f"{name}:{number}" if name in names else name)
        return True

    # By default, SQLite reads a misspelt "column" as a string. Turning that off makes it prepare every
    # cached statement again, so it is done only for a query that has a double quote.
    has_quotes = '"' in sql
    quoted_strings = db.config(apsw.SQLITE_DBCONFIG_DQS_DML, -1)
    if has_quotes:
        db.config(apsw.SQLITE_DBCONFIG_DQS_DML, 0)

    cursor = db.cursor()
    cursor.exec_trace = admit
    try:
        found = list(islice(cursor.execute(sql, can_cache=may_cache and not has_quotes), max_rows))
    except apsw.InterruptError:
        raise ToolError("The query took too long. Ask for less.") from None
    except (apsw.Error, ValueError) as error:
        raise ToolError(f"{str(error).removeprefix('SQLError: '):.500}.") from None
    finally:
        cursor.close(force=True)
        db.config(apsw.SQLITE_DBCONFIG_DQS_DML, quoted_strings)

    if not names:
        raise ToolError("Only one SELECT can be run.")
    return [as_row(names, values) for values in found]


@contextmanager
def strict_limits(db: apsw.Connection, seconds: float) -> Iterator[None]:
    """Put a limit on CPU time and smaller size limits on a connection, for an agent's SQL."""
    deadline = time.thread_time() + seconds
    usual_limits = {}
    for kind, value in _SMALL_VALUES.items():
        usual_limits[kind] = db.limit(kind, value)
    db.set_progress_handler(lambda: time.thread_time() > deadline, 100, id=strict_limits)
    try:
        yield
    finally:
        db.set_progress_handler(None, id=strict_limits)
        for kind, value in usual_limits.items():
            db.limit(kind, value)
