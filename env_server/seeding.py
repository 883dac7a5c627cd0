"""Check a seed against a schema, and compile it into the database that episodes share."""

import hashlib
import json
import math
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any

import apsw

from mcpyard.changes import Row
from mcpyard.deadline import SETUP_SECONDS, Timer, TooSlow
from mcpyard.documents import MAX_PROBLEMS
from mcpyard.env_server.connection import use_randomness
from mcpyard.env_server.environment import Environment
from mcpyard.env_server.pages import PAGE_SIZE, VFS_NAME, Pages, sql_time
from mcpyard.env_server.schema import Schema, Table, quote, values_clause
from mcpyard.env_server.turns import SLICE_SECONDS
from mcpyard.errors import Mistake, Mistakes, Where, suggest
from mcpyard.seed_files import Entry, read_seed
from mcpyard.task import DEFAULT_CLOCK, GENERATED

_HEADER_BYTES = 100


@dataclass(frozen=True)
class CompiledSeed:
    """A seed as a SQLite database."""

    database: bytes
    hash: str
    """A hash of the rows, which doesn't depend on how they were written down or on SQLite's version."""

    @cached_property
    def pages(self) -> Pages:
        return Pages.of(self.database)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the pages. An episode's written pages fit only a seed with the same fingerprint."""
        # The header is left out, because it holds the version of SQLite.
        return hashlib.sha256(memoryview(self.database)[_HEADER_BYTES:]).hexdigest()


SeedSteps = Generator[CompiledSeed | None, None, None]
"""Yields None after each step, so that other work can run, and the seed after the last. Raises `Mistakes`."""


def build_seed(environment: Environment, source: dict[str, Any] | Path, **recipe: Any) -> CompiledSeed:
    """Compile a task's seed, as `Task.seed_recipe` describes it."""
    return _all_at_once(build_seed_in_steps(environment, source, **recipe))


def build_seed_in_steps(
    environment: Environment, source: dict[str, Any] | Path, at: float, generate: dict[str, int] | None
) -> SeedSteps:
    if generate is None:
        return _compile_in_steps(environment.schema, source, at, ())
    return _compile_in_steps(environment.schema, source, at, _generated_entries(environment, **generate))


def compile_seed(
    schema: Schema, source: dict[str, Any] | Path, at: float = DEFAULT_CLOCK.timestamp()
) -> CompiledSeed:
    """Compile a source's rows. Raise `Mistakes` unless every row fits."""
    return _all_at_once(_compile_in_steps(schema, source, at, ()))


def _all_at_once(steps: SeedSteps) -> CompiledSeed:
    [seed] = filter(None, steps)
    return seed


def _compile_in_steps(
    schema: Schema, source: dict[str, Any] | Path, at: float, generated: Iterable[Entry | Mistake]
) -> SeedSteps:
    """Compile generated rows and then the source's. Column defaults see the time `at`."""
    entries: Iterable[Entry | Mistake]
    if isinstance(source, Path):
        entries = read_seed(source, {name: table.types for name, table in schema.parents_first.items()})
    else:
        entries = _written_entries(schema, source)

    with _empty_database(schema, at) as db:
        db.execute("PRAGMA foreign_keys = OFF")  # Checked at the end, so that tables come in any order.
        db.execute("BEGIN")
        with _triggers_fill_only_indexes(db, schema):
            mistakes = yield from _insert_all(db, schema, chain(generated, entries))
        if not mistakes:
            mistakes = list(_broken_references(db))
        if mistakes:
            raise Mistakes(mistakes)
        db.execute("COMMIT")
        seed = CompiledSeed(db.serialize("main"), _hash(db, schema))
    yield seed


@contextmanager
def _empty_database(schema: Schema, at: float) -> Iterator[apsw.Connection]:
    """Give a database in memory that has the schema, a stopped clock and repeatable randomness."""
    random = Random("seed")
    time_token = sql_time.set(lambda: at)
    try:
        with closing(apsw.Connection(":memory:", vfs=VFS_NAME)) as db:
            use_randomness(db, lambda: random)
            db.execute(f"PRAGMA page_size = {PAGE_SIZE}; PRAGMA temp_store = MEMORY").fetchall()
            db.execute(schema.sql).fetchall()
            yield db
    finally:
        sql_time.reset(time_token)


@contextmanager
def _triggers_fill_only_indexes(db: apsw.Connection, schema: Schema) -> Iterator[None]:
    """Stop the schema's triggers from doing anything but fill virtual tables.

    A seed is the whole state. A trigger must not add rows to it, remove any, or refuse a finished order.
    """

    def ignore_writes_by_triggers(action: int, table: str | None, *details: str | None) -> int:
        trigger = details[-1]
        is_write = action in (apsw.SQLITE_INSERT, apsw.SQLITE_UPDATE)
        if trigger and is_write and table in schema.tables:
            return apsw.SQLITE_IGNORE
        return apsw.SQLITE_OK

    triggers: list[Any] = db.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'").fetchall()
    # A trigger can reach a virtual table by naming it, or by naming a view that has triggers of its own.
    index_targets: list[Any] = db.execute(
        "SELECT name FROM pragma_table_list WHERE type = 'virtual' OR type = 'view'"
        " AND name COLLATE NOCASE IN (SELECT tbl_name FROM sqlite_schema WHERE type = 'trigger')"
    ).fetchall()
    for name, sql in triggers:
        may_fill_index = any(target.lower() in sql.lower() for (target,) in index_targets)
        if not may_fill_index:
            db.execute(f"DROP TRIGGER {quote(name)}")
    for name in map(quote, schema.tables):  # An authorizer can't make SQLite ignore a DELETE.
        db.execute(f"CREATE TEMP TRIGGER {name} BEFORE DELETE ON {name} BEGIN SELECT RAISE(IGNORE); END")

    db.authorizer = ignore_writes_by_triggers
    yield
    db.authorizer = None

    for name, sql in triggers:  # All are made again, because their order decides which fires first.
        db.execute(f"DROP TRIGGER IF EXISTS main.{quote(name)}; {sql}")


def _written_entries(schema: Schema, tables: dict[str, Any]) -> Iterator[Entry | Mistake]:
    """Yield the rows of a seed that was written as TOML or JSON, parent tables first."""
    names = [name for name in schema.parents_first if name in tables]
    for name in names:
        if not isinstance(tables[name], list):
            yield Mistake((name,), "not a list of rows.", "Put the rows in [ ].")
            continue
        for index, row in enumerate(tables[name]):
            yield name, (name, index), row

    for name in tables:
        if name not in schema.tables:
            yield Mistake((name,), f"there is no table {name!r}.", suggest(name, schema.tables))


def _generated_entries(environment: Environment, size: int, seed: int) -> Iterator[Entry | Mistake]:
    """Yield the rows of the environment's generator."""
    if environment.generate is None:
        yield Mistake(GENERATED, "the environment has no generator.", "Give it one with `@env.generator`.")
        return
    try:
        for name, row in environment.generate(size, Random(seed)):
            table = environment.schema.tables[name]
            yield table.name, (*GENERATED, name), row
    except Exception as error:
        yield Mistake(GENERATED, f"the generator failed: {type(error).__name__}: {error}.", "Correct it.")


def _insert_all(
    db: apsw.Connection, schema: Schema, entries: Iterator[Entry | Mistake]
) -> Generator[None, None, list[Mistake]]:
    """Insert each entry's row, yield after each slice of time, and return the first mistakes."""
    loaders = {name: _TableLoader(db, table) for name, table in schema.tables.items()}
    mistakes: list[Mistake] = []

    def insert_some() -> bool:
        """Return whether there may be more to insert."""
        slice_end = time.monotonic() + SLICE_SECONDS
        for entry in entries:
            if isinstance(entry, Mistake):
                mistakes.append(entry)
            else:
                name, where, row = entry
                mistakes.extend(loaders[name].insert(row, where))
            if len(mistakes) >= MAX_PROBLEMS:
                return False
            if time.monotonic() > slice_end:
                return True
        return False

    timer = Timer(SETUP_SECONDS, "compiling the seed")
    try:
        while timer.run(insert_some):
            yield
    except TooSlow as error:
        return [Mistake(GENERATED, f"{error}.", "Ask for fewer rows, or correct the generator.")]
    return mistakes[:MAX_PROBLEMS]


class _TableLoader:
    """Inserts a seed's rows into one table."""

    def __init__(self, db: apsw.Connection, table: Table) -> None:
        self._table = table
        self._cursor = db.cursor()
        self._statements: dict[tuple[str, ...], str] = {}  # By the columns that a row gives.
        # A frozen state repeats the rows that the schema itself inserts.
        self._rows_from_schema = {repr(row) for row in table.rows(db)}

    def insert(self, row: Any, where: Where) -> list[Mistake]:
        """Insert a row or a bare value, or else return why it doesn't fit."""
        table = self._table
        if isinstance(row, list):
            return [Mistake(where, "a list is not a row.", "Write the row with its columns' names.")]
        if not isinstance(row, dict):
            count = len(table.required)
            if count != 1:
                what = f"a bare value needs a table with one required column, and this has {count}."
                return [Mistake(where, what, "Write the row with its columns' names.")]
            row = {table.required[0]: row}

        if self._rows_from_schema and repr(row) in self._rows_from_schema:
            return []
        if table.computed:
            row = {column: value for column, value in row.items() if column not in table.computed}

        columns = tuple(row)
        lacks_a_value = None in map(row.get, table.required)
        if lacks_a_value or columns not in self._statements:
            mistakes = _column_mistakes(table, row, where)
            if mistakes:
                return mistakes
            self._statements[columns] = f"INSERT OR ABORT INTO {quote(table.name)} {values_clause(columns)}"

        try:
            # Most values are stored as they are, and a call for each would slow a large seed down.
            values = [
                _stored(value) if type(value) in (dict, list, float) else value for value in row.values()
            ]
            self._cursor.execute(self._statements[columns], values)
        except (TypeError, OverflowError, ValueError):
            return [
                Mistake(where, "a value can't be stored.", "Use valid text, a 64-bit number or a boolean.")
            ]
        except apsw.Error as error:
            return [Mistake(where, f"the schema refuses the row: {error}.", "Correct it.")]
        return []


def _column_mistakes(table: Table, row: Row, where: Where) -> list[Mistake]:
    """Return a row's unknown columns or, if it has none, the first required column that it lacks."""
    mistakes = []
    for column in row:
        if column not in table.types:
            what = f"there is no column {column!r}."
            mistakes.append(Mistake((*where, column), what, suggest(column, table.columns)))
    if mistakes:
        return mistakes

    for column in table.required:
        if row.get(column) is None:
            return [Mistake(where, f"the row has no {column!r}.", "Add it.")]
    return []


def _stored(value: Any) -> Any:
    """Return a JSON value as SQLite stores it: the reverse of `json_value`, with nested values as text."""
    match value:
        case {"blob": digits, **rest} if not rest:
            return bytes.fromhex(digits)
        case {"real": text, **rest} if not rest:
            return _stored(float(text))
        case float() if math.isnan(value):
            raise ValueError("SQLite would store it as NULL")
        case dict() | list():
            # The keys are sorted, because their order is no part of a task's checksum.
            return json.dumps(value, sort_keys=True, allow_nan=False)
    return value


def _broken_references(db: apsw.Connection) -> Iterator[Mistake]:
    """Yield a mistake for each foreign key that some rows break."""
    broken: list[Any] = db.execute(
        'SELECT "table", parent, fkid, count(*), min(rowid) FROM pragma_foreign_key_check GROUP BY 1, 2, 3'
    ).fetchall()
    for name, parent, number, count, rowid in broken:
        listed = 'SELECT "from" FROM pragma_foreign_key_list(?) WHERE id = ?'
        columns = [str(column) for (column,) in db.execute(listed, (name, number))]
        what = f"{count} rows refer to a missing row of {parent!r}"
        if rowid is not None:
            first = f"SELECT {', '.join(map(quote, columns))} FROM {quote(name)} WHERE rowid = ?"
            values = db.execute(first, (rowid,)).get
            what += f", the first with {', '.join(columns)} = {values!r:.80}"
        yield Mistake((name,), f"{what}.", "Add it, or correct them.")


def _hash(db: apsw.Connection, schema: Schema) -> str:
    digest = hashlib.sha256()
    for name, table in sorted(schema.tables.items()):
        digest.update(ascii((name, table.columns)).encode())
        for row in db.execute(table.select_all):
            digest.update(ascii(row).encode())
    return digest.hexdigest()


def compact_state(schema: Schema, state: dict[str, list[Row]]) -> dict[str, list[Any]]:
    """Return a state as a seed, with bare values for a table that is only an id and one column."""
    compact: dict[str, list[Any]] = dict(state)
    for name, table in schema.tables.items():
        if table.generates_ids and len(table.columns) == 2 and table.required:
            compact[name] = [row[table.required[0]] for row in state[name]]
    return compact
