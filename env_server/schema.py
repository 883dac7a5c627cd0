"""An environment's tables, held to the rules that make their changes trackable."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import apsw

from mcpyard.changes import Row
from mcpyard.env_server.pages import PAGE_SIZE
from mcpyard.errors import InputError, Problem, suggest

_VIRTUAL_COLUMN = 2
"""The value of `hidden` in `PRAGMA table_xinfo` for a generated column that is not stored."""


def quote(name: str) -> str:
    """Return a name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def values_clause(columns: Collection[str]) -> str:
    """Return the end of an INSERT that has a parameter for each column."""
    if not columns:
        return "DEFAULT VALUES"
    names = ", ".join(map(quote, columns))
    marks = ", ".join("?" * len(columns))
    return f"({names}) VALUES ({marks})"


def as_row(columns: Iterable[str], values: Iterable[Any]) -> Row:
    return dict(zip(columns, map(json_value, values), strict=True))


def json_value(value: Any) -> Any:
    """Return a stored value in a form that JSON can carry."""
    if isinstance(value, bytes):
        return {"blob": value.hex()}
    if isinstance(value, float) and math.isinf(value):
        return {"real": str(value)}
    return value


@dataclass(frozen=True)
class Table:
    """One graded table of a schema."""

    name: str
    types: dict[str, str]
    """Each column's declared type, in the table's order."""
    key: tuple[str, ...]
    required: tuple[str, ...]
    """The columns that a new row must give."""
    generates_ids: bool
    computed: tuple[str, ...]
    parents: dict[str, tuple[str, str | None]]
    """For each foreign key's column, the table that it refers to, and the column unless that is its key."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.types)

    @cached_property
    def key_of(self) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
        """The function from a row's values to those of its key."""
        positions = [self.columns.index(column) for column in self.key]
        if len(positions) > 1:
            return itemgetter(*positions)
        return itemgetter(slice(positions[0], positions[0] + 1))  # A slice, to get a tuple of one.

    @cached_property
    def select_one(self) -> str:
        conditions = " AND ".join(f"{quote(column)} = ?" for column in self.key)
        return f"SELECT * FROM {quote(self.name)} WHERE {conditions}"

    @cached_property
    def select_all(self) -> str:
        return f"SELECT * FROM {quote(self.name)} ORDER BY {', '.join(map(quote, self.key))}"

    def rows(self, db: apsw.Connection, *, as_stored: bool = False) -> list[Row]:
        """Return the rows by key or, `as_stored`, in the order that a query without ORDER BY meets them."""
        query = f"SELECT * FROM {quote(self.name)} NOT INDEXED" if as_stored else self.select_all
        return [as_row(self.columns, found) for found in db.execute(query)]


class Schema:
    """The graded tables. Virtual tables, such as full-text indexes, are derived data and are left out."""

    def __init__(self, sql: str) -> None:
        """Raise `InputError` for a schema that is not valid or can't be tracked."""
        self.sql = sql
        self.tables: dict[str, Table] = {}
        self.idle_connections: list[Any] = []
        """The connection pool. All seeds share it, because each starts as the same empty database."""
        with _built(sql) as db:
            # Dropping an index drops its shadow tables, which can't be told from the author's by name.
            listed = db.execute("SELECT name FROM pragma_table_list WHERE type = 'virtual'")
            self.indexes = [str(name) for (name,) in listed]
            for index in self.indexes:
                db.execute(f"DROP TABLE {quote(index)}")

            definitions: list[Any] = db.execute(
                "SELECT name, sql FROM sqlite_schema WHERE type = 'table'"
                " AND name NOT GLOB 'sqlite_*' ORDER BY rowid"
            ).fetchall()
            for name, definition in definitions:
                self.tables[name] = _describe(db, name)
                if self.tables[name].generates_ids:
                    self.sql = _add_autoincrement(self.sql, definition)

        with _built(self.sql) as db:
            problems = [*_connection_problems(db), *_table_problems(db, self.tables)]
        if problems:
            raise InputError(*problems)

    def query_mistake(self, query: str) -> str | None:
        """Return why text is not one SELECT on these tables, or None if it is one."""
        with _built(self.sql) as db:
            db.config(apsw.SQLITE_DBCONFIG_DQS_DML, 0)  # Or a misspelt "column" would be read as a string.
            try:
                db.execute(f"EXPLAIN SELECT * FROM (\n{query}\n)").fetchall()
            except (apsw.Error, ValueError) as error:
                return f"{str(error).removeprefix('SQLError: ')}."
        return None

    def ids(self, table: Table) -> dict[str, str]:
        """Return the columns that hold a generated id, each with the table that generated it."""
        found = {}
        if table.generates_ids:
            found[table.key[0]] = table.name
        for column, (name, target) in table.parents.items():
            parent = self.tables.get(name)
            if parent is None or not parent.generates_ids:
                continue
            if target is None or target.lower() == parent.key[0].lower():
                found[column] = name
        return found

    @cached_property
    def parents_first(self) -> dict[str, Table]:
        """The order in which a seed loads, whatever its format, so that a trigger finds the same rows."""
        ordered: dict[str, Table] = {}
        visited = set()

        def visit(name: str) -> None:
            if name in self.tables and name not in visited:
                visited.add(name)
                for parent, _ in self.tables[name].parents.values():
                    visit(parent)
                ordered[name] = self.tables[name]

        for name in self.tables:
            visit(name)
        return ordered


@contextmanager
def _built(sql: str) -> Iterator[apsw.Connection]:
    """Give a database in memory that has run a schema."""
    with closing(apsw.Connection(":memory:")) as db:
        try:
            db.execute(f"PRAGMA page_size = {PAGE_SIZE}; {sql}").fetchall()
            db.execute("PRAGMA foreign_key_check").fetchall()  # It raises if a parent's key is not unique.
        except apsw.Error as error:
            raise InputError(Problem(f"the schema is not valid SQL: {error}.", "Correct it.")) from None
        yield db


def _connection_problems(db: apsw.Connection) -> Iterator[Problem]:
    """Yield what a schema does to its connection, since an episode has another connection."""
    if db.pragma("page_size") != PAGE_SIZE:
        yield Problem("the schema sets the page size.", "Remove that PRAGMA.")
    if db.in_transaction:
        yield Problem("the schema leaves a transaction open.", "End it with COMMIT.")
    for (name,) in db.execute("SELECT name FROM sqlite_temp_schema WHERE sql NOT NULL"):
        yield Problem(f"{name!r} is temporary, so no episode would have it.", "Remove TEMP.")

    pragmas = ["recursive_triggers", "ignore_check_constraints", "query_only"]
    turned_on = [name for name in pragmas if db.pragma(name)]
    if db.execute("SELECT 'a' NOT LIKE 'A'").get:  # This one can't be read directly.
        turned_on.append("case_sensitive_like")
    for name in turned_on:
        yield Problem(f"PRAGMA {name} would not hold in an episode.", "Remove it.")


def _table_problems(db: apsw.Connection, tables: dict[str, Table]) -> Iterator[Problem]:
    """Yield each key that could reuse ids, and each reference to a missing table."""
    for table in tables.values():
        if table.generates_ids:
            # `_add_autoincrement` finds nothing to replace if ALTER TABLE has changed the definition.
            *_, has_autoincrement = db.column_metadata(None, table.name, table.key[0])
            if not has_autoincrement:
                yield Problem(f"the key of {table.name} could reuse ids.", "Add AUTOINCREMENT to it.")
        for parent, _ in table.parents.values():
            if not db.table_exists(None, parent):
                what = f"{table.name!r} refers to a table {parent!r} that doesn't exist."
                yield Problem(what, suggest(parent, tables))


def _add_autoincrement(sql: str, definition: str) -> str:
    """Return a schema in which one table has AUTOINCREMENT.

    Without it an id can be reused, which would turn a removal and an addition into one changed row.
    """
    body = definition.removeprefix("CREATE TABLE ")
    new_body = _with_autoincrement(body)
    return re.sub(rf"(?<!\w){re.escape(body)}", lambda _: new_body, sql)


def _with_autoincrement(body: str) -> str:
    """Try the word in each gap until SQLite accepts it. That spares us a parser for quotes and comments."""
    if _has_autoincrement(body):
        return body
    start = body.upper().index("PRIMARY")
    for gap in re.compile(r"[\s,)]").finditer(body, start):
        candidate = f"{body[: gap.start()]} AUTOINCREMENT{body[gap.start() :]}"
        if _has_autoincrement(candidate):
            return candidate
    return body


def _has_autoincrement(body: str) -> bool:
    with closing(apsw.Connection(":memory:")) as db:
        try:
            db.execute(f"CREATE TABLE {body}")
        except apsw.Error:
            return False
        return db.table_exists(None, "sqlite_sequence")


class _ColumnInfo(NamedTuple):
    """A row of `PRAGMA table_xinfo`."""

    name: str
    type: str
    not_null: int
    default: str | None
    place_in_key: int
    """From 1, or 0 for a column that is not in the primary key."""
    hidden: int
    """Not 0 for a generated column."""

    def is_required(self, generates_ids: bool) -> bool:
        """Return whether a new row must give this column."""
        if self.default is not None or self.hidden:
            return False
        if self.place_in_key:
            return not generates_ids
        return bool(self.not_null)


def _describe(db: apsw.Connection, name: str) -> Table:
    """Read a table's description from SQLite. Raise `InputError` if its changes can't be tracked."""
    query = 'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?)'
    columns = [_ColumnInfo._make(row) for row in db.execute(query, (name,))]

    key_columns = [column for column in columns if column.place_in_key]
    key_columns.sort(key=lambda column: column.place_in_key)
    if not key_columns:
        raise InputError(Problem(f"table {name!r} has no primary key.", "Add `id INTEGER PRIMARY KEY`."))
    for column in columns:
        if column.hidden == _VIRTUAL_COLUMN:
            what = f"column {column.name!r} of {name!r} is virtual, so its changes can't be tracked."
            raise InputError(Problem(what, "Add STORED to it."))

    # Only a key that is the rowid itself has no index of its own.
    generates_ids = not db.execute("SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk'", (name,)).get
    references: list[Any] = db.execute(
        # A reference may spell its table in another letter case.
        'SELECT "from", coalesce(t.name, "table"), "to" FROM pragma_foreign_key_list(?)'
        " LEFT JOIN sqlite_schema t ON t.name = \"table\" COLLATE NOCASE AND t.type = 'table'",
        (name,),
    ).fetchall()
    return Table(
        name=name,
        types={column.name: column.type.upper() for column in columns},
        key=tuple(column.name for column in key_columns),
        required=tuple(column.name for column in columns if column.is_required(generates_ids)),
        generates_ids=generates_ids,
        computed=tuple(column.name for column in columns if column.hidden),
        parents={column: (parent, target) for column, parent, target in references},
    )
