"""A seed as its author wrote it. The environment checks it against the schema and compiles it."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from pydantic_core import to_jsonable_python

from mcpyard.changes import canonical
from mcpyard.documents import Document
from mcpyard.errors import InputError, Mistake, Problem, Where, format_path
from mcpyard.seed_files import csv_files, read_seed

MAX_FILE_BYTES = 512 * 2**20
DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_NEARLY_CSV = re.compile(r"\.(cvs|csv\.txt|xlsx?|ods|numbers)$", re.IGNORECASE)
_NOT_A_SEED = "not a seed.", 'Map each table to its rows: {"items": ["nut"]}.'


@dataclass(frozen=True)
class WrittenSeed:
    """Rows in the task itself, or in a TOML or JSON file."""

    tables: dict[str, Any]
    document: Document
    where: Where = ()

    @property
    def files(self) -> list[Path]:
        return [self.document.path]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(canonical(self.tables)).hexdigest()

    def error(self, mistakes: list[Mistake]) -> InputError:
        return self.document.error(Mistake((*self.where, *where), what, fix) for where, what, fix in mistakes)


@dataclass(frozen=True)
class StoredSeed:
    """A folder of CSV files or a SQLite file. Compiling streams it, so its rows are never all in memory."""

    path: Path
    files: list[Path]
    digest: str

    @cached_property
    def tables(self) -> dict[str, Any]:
        tables: dict[str, Any] = {}
        for entry in read_seed(self.path):
            if isinstance(entry, Mistake):
                raise self.error([entry])
            tables.setdefault(entry[0], []).append(entry[2])
        return tables

    def error(self, mistakes: list[Mistake]) -> InputError:
        return InputError(*map(self._problem, mistakes))

    def _problem(self, mistake: Mistake) -> Problem:
        where, what, fix = mistake
        if where and (file := self.path / str(where[0])) in self.files:
            return Problem(what, fix, str(file), int(where[1]) if where[1:] else None)
        return Problem(f"{format_path(where)}: {what}" if where else what, fix, str(self.path))


Seed = WrittenSeed | StoredSeed
_parsed: WeakValueDictionary[tuple[Path, str], WrittenSeed] = WeakValueDictionary()
"""Tasks that name one file share its rows."""


def load_seed(task: Document) -> Seed:
    """The seed that a task holds or names."""

    def refusal(what: str, fix: str) -> InputError:
        return task.error([Mistake(("seed",), what, fix)])

    name = task.data.get("seed", {})
    if isinstance(name, dict):
        return WrittenSeed(to_jsonable_python(name), task, ("seed",))
    if not isinstance(name, str) or not name:
        raise refusal(*_NOT_A_SEED)
    if not (path := task.path.parent / name).exists():
        raise refusal(f"there is no {name!r} beside the task.", "Check the name.")
    if path.suffix.lower() in (".csv", ".tsv") and not path.is_dir():
        raise refusal("a CSV file is one table.", "Name its folder, which holds a TABLE.csv for each table.")
    if not (files := csv_files(path) if path.is_dir() else [path]):
        raise refusal(f"{name!r} holds no CSV file.", "Save each table there as TABLE.csv.")
    saved = {file.stem.lower() for file in files}
    for stray in path.glob("[!.~]*") if path.is_dir() else ():
        if _NEARLY_CSV.search(stray.name) and stray.name.partition(".")[0].lower() not in saved:
            raise refusal(f"{stray.name} would be passed over.", "Save it as TABLE.csv, or move it away.")
    if (log := Path(f"{path}-wal")).exists() and log.stat().st_size:
        raise refusal(f"some of its rows are still in {name}-wal.", "Close the program that has it open.")
    digest = _digest(files)
    if path.is_dir() or path.suffix.lower() in DATABASE_SUFFIXES:
        return StoredSeed(path, files, digest)
    if (seed := _parsed.get((path, digest))) is None:
        document = Document.read(path)
        if not isinstance(tables := document.data, dict):
            raise document.error([Mistake((), *_NOT_A_SEED)])
        is_json = path.suffix.lower() == ".json"
        seed = _parsed[path, digest] = WrittenSeed(
            tables if is_json else to_jsonable_python(tables), document
        )
    return seed


def _digest(files: list[Path]) -> str:
    digest, size = hashlib.sha256(), 0
    for path in files:
        try:
            if (size := size + path.stat().st_size) > MAX_FILE_BYTES:
                what = f"makes the seed larger than {MAX_FILE_BYTES >> 20} MiB."
                raise InputError(Problem(what, "Make it smaller, or generate it.", str(path)))
            with path.open("rb") as file:
                digest.update(canonical(path.name) + hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(Problem(f"can't be read: {error.strerror}.", "Check it.", str(path))) from None
    return digest.hexdigest()
