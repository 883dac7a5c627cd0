"""A seed as its author wrote it. The environment checks it against the schema and compiles it."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from pydantic_core import to_jsonable_python

from mcpyard.changes import canonical
from mcpyard.documents import Document
from mcpyard.errors import InputError, Mistake, Problem, Where, format_path
from mcpyard.listings import cached_for_one_load, exists
from mcpyard.origins import Origin
from mcpyard.seed_files import csv_files, read_seed

MAX_FILE_BYTES = 512 * 2**20
DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_NEARLY_CSV = re.compile(r"\.(cvs|csv\.txt|xlsx?|ods|numbers)$", re.IGNORECASE)
_NOT_A_SEED = "not a seed.", 'Map each table to its rows: {"items": ["nut"]}.'


@dataclass(frozen=True)
class WrittenSeed:
    """Rows in the task itself, or in a TOML or JSON file."""

    tables: dict[str, Any]
    locate: Callable[[Iterable[Mistake]], InputError]
    """Turns mistakes into an error that points into the task or the file."""
    where: Where = ()
    """The place of the tables in that task or file."""
    files: tuple[Path, ...] = ()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(canonical(self.tables)).hexdigest()

    def error(self, mistakes: list[Mistake]) -> InputError:
        """Return an error that says where each mistake in the rows is."""
        return self.locate(Mistake((*self.where, *where), what, fix) for where, what, fix in mistakes)


@dataclass(frozen=True)
class StoredSeed:
    """A folder of CSV files or a SQLite file. Compiling streams it, so its rows are never all in memory."""

    path: Path
    shown_path: Path
    """The path as the user wrote it, for errors."""
    files: tuple[Path, ...]
    digest: str

    @cached_property
    def tables(self) -> dict[str, Any]:
        """All of the rows, for a caller that can't stream them."""
        tables: dict[str, Any] = {}
        for entry in read_seed(self.path):
            if isinstance(entry, Mistake):
                raise self.error([entry])
            table, _, row = entry
            tables.setdefault(table, []).append(row)
        return tables

    def error(self, mistakes: list[Mistake]) -> InputError:
        """Return an error that says where each mistake in the rows is."""
        return InputError(*map(self._problem, mistakes))

    def _problem(self, mistake: Mistake) -> Problem:
        """Locate a mistake. In a CSV folder, its place is a file's name and then a line."""
        where, what, fix = mistake
        if not where:
            return Problem(what, fix, str(self.shown_path))
        if self.path / str(where[0]) not in self.files:
            return Problem(f"{format_path(where)}: {what}", fix, str(self.shown_path))
        line = int(where[1]) if len(where) > 1 else None
        return Problem(what, fix, str(self.shown_path / str(where[0])), line)


Seed = WrittenSeed | StoredSeed
_parsed: WeakValueDictionary[tuple[Path, Path, str], WrittenSeed] = WeakValueDictionary()
"""Tasks that name one file with the same content share its rows."""


def load_seed(seed: Any, origin: Origin, task_name: str) -> Seed:
    """Return the rows that a task's `seed` key holds or names, or raise `InputError`."""
    locate = partial(origin.error, task_name)
    if isinstance(seed, dict):
        try:
            return WrittenSeed(to_jsonable_python(seed), locate, ("seed",))
        except ValueError as error:
            fix = "Use text, numbers, booleans, dates and None."
            raise locate([Mistake(("seed",), f"a value can't be stored: {error}.", fix)]) from None

    if not isinstance(seed, str) or not seed:
        raise locate([Mistake(("seed",), *_NOT_A_SEED)])
    path = origin.folder / seed
    if refusal := _refusal(path, seed):
        raise locate([Mistake(("seed",), *refusal)])
    return _load_files(path)


def _refusal(path: Path, name: str) -> tuple[str, str] | None:
    """Return why a path can't be a seed and what to do about it, or None if it can."""
    if not exists(path):
        return f"there is no {name!r} beside the task.", "Check the name."

    if path.is_dir():
        tables = {file.stem.lower() for file in csv_files(path)}
        if not tables:
            return f"{name!r} holds no CSV file.", "Save each table there as TABLE.csv."
        for other in path.glob("[!.~]*"):
            table = other.name.partition(".")[0].lower()
            if _NEARLY_CSV.search(other.name) and table not in tables:
                return f"{other.name} would be passed over.", "Save it as TABLE.csv, or move it away."
    elif path.suffix.lower() in (".csv", ".tsv"):
        return "a CSV file is one table.", "Name its folder, which holds a TABLE.csv for each table."

    log = Path(f"{path}-wal")
    if log.exists() and log.stat().st_size:
        return f"some of its rows are still in {name}-wal.", "Close the program that has it open."
    return None


@cached_for_one_load
def _load_files(path: Path) -> Seed:
    """Return the seed in a file or a folder."""
    files = csv_files(path) if path.is_dir() else [path]
    digest = _digest(files)
    absolute_files = tuple(file.absolute() for file in files)
    if path.is_dir() or path.suffix.lower() in DATABASE_SUFFIXES:
        return StoredSeed(path.absolute(), path, absolute_files, digest)

    key = (path, path.absolute(), digest)
    if seed := _parsed.get(key):
        return seed

    document = Document.read(path)
    tables = document.data
    if not isinstance(tables, dict):
        raise document.error([Mistake((), *_NOT_A_SEED)])
    if path.suffix.lower() != ".json":
        tables = to_jsonable_python(tables)  # TOML has dates.
    seed = WrittenSeed(tables, document.error, files=absolute_files)
    _parsed[key] = seed
    return seed


def _digest(files: list[Path]) -> str:
    """Hash the names and the content of a seed's files, and refuse a seed that is too large."""
    digest = hashlib.sha256()
    size = 0
    for path in files:
        try:
            size += path.stat().st_size
            if size > MAX_FILE_BYTES:
                what = f"makes the seed larger than {MAX_FILE_BYTES >> 20} MiB."
                raise InputError(Problem(what, "Make it smaller, or generate it.", str(path)))
            with path.open("rb") as file:
                digest.update(canonical(path.name) + hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(Problem(f"can't be read: {error.strerror}.", "Check it.", str(path))) from None
    return digest.hexdigest()
