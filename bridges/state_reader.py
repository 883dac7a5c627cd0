"""Runs beside a foreign server, and answers each line of input with its files and database as tables.

It needs only the standard library of Python 3.8. It reads inside the sandbox, so no link leads out of it.
"""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
import stat
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

MAX_TEXT_BYTES = 2**20
MAX_ROWS = 1_000_000
FILE_COLUMNS = ["path", "kind", "text", "sha256", "mode"]
FILE_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
SCHEMA_QUERY = "SELECT name, type, sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'"


def read(files: str | None, sqlite: str | None, exclude: list[str]) -> list[dict[str, Any]]:
    """Return the tables of a database and those of a folder, as separate parts."""
    parts = []
    database_files: set[Path] = set()
    if sqlite:
        database_files = {Path(sqlite + suffix) for suffix in ("", "-wal", "-shm", "-journal")}
        if os.path.lexists(sqlite):
            parts.append(_database_tables(Path(sqlite)))
    if files:
        parts.append({"files": _files_table(Path(files), exclude, skipped=database_files)})
    return parts


def _limited(rows: Iterator[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the rows as a list, or raise `ValueError` if there are too many."""
    found = list(islice(rows, MAX_ROWS + 1))
    if len(found) > MAX_ROWS:
        raise ValueError(f"a table has more than {MAX_ROWS} rows")
    return found


def _files_table(folder: Path, exclude: list[str], skipped: set[Path]) -> dict[str, Any]:
    if folder.is_symlink():
        raise ValueError("its folder has become a link")
    paths = _walk(folder, folder, exclude)
    rows = _limited(_file_row(path, folder) for path in paths if path not in skipped)
    return {"rows": rows, "key": ["path"], "columns": FILE_COLUMNS}


def _walk(folder: Path, root: Path, exclude: list[str]) -> Iterator[Path]:
    """Yield all that is under a folder and not excluded, without following links."""
    for path in sorted(folder.iterdir()):
        if any(fnmatchcase(str(path.relative_to(root)), pattern) for pattern in exclude):
            continue
        yield path
        if stat.S_ISDIR(path.lstat().st_mode):
            yield from _walk(path, root, exclude)


def _file_row(path: Path, folder: Path) -> dict[str, Any]:
    """Return a file's row. A file that is large or isn't UTF-8 has a hash in place of its text."""
    status = path.lstat()
    kind = FILE_KINDS.get(stat.S_IFMT(status.st_mode), "other")
    text = None
    digest = None
    if kind == "link":
        text = _text(os.readlink(os.fsencode(path)))  # noqa: PTH115
    elif kind == "file":
        if status.st_size <= MAX_TEXT_BYTES:
            with suppress(UnicodeDecodeError):
                text = path.read_bytes().decode()
        if text is None:
            digest = _sha256(path)

    name = _text(os.fsencode(path.relative_to(folder)))
    mode = f"{stat.S_IMODE(status.st_mode):o}"
    return {"path": name, "kind": kind, "text": text, "sha256": digest, "mode": mode}


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(2**20):
            digest.update(piece)
    return digest.hexdigest()


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _database_tables(path: Path) -> dict[str, Any]:
    """Return each table of a database, and its schema as a table too."""
    # Not `ro`, under which the journal of a server that was killed can't be rolled back.
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=2, uri=True)) as db:
        db.text_factory = _text
        db.executescript("PRAGMA query_only = ON; PRAGMA trusted_schema = OFF; BEGIN")
        tables = {"sqlite_schema": _select(db, SCHEMA_QUERY, ["name"])}
        shadows = {name for _, name, kind, *_ in db.execute("PRAGMA table_list") if kind == "shadow"}

        for name, kind, sql in db.execute(SCHEMA_QUERY).fetchall():
            if kind != "table" or name in shadows:
                continue
            try:
                tables[name] = _whole_table(db, name)
            except sqlite3.OperationalError as error:
                # Without its module, a virtual table's shadow tables count as plain ones, and show its rows.
                lacks_module = "no such module" in str(error) and sql.upper().startswith("CREATE VIRTUAL")
                if not lacks_module:
                    raise
        return tables


def _whole_table(db: sqlite3.Connection, name: str) -> dict[str, Any]:
    key_rows = db.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [name])
    key = [column for (column,) in key_rows]
    escaped = name.replace('"', '""')
    return _select(db, f'SELECT * FROM "{escaped}"', key)


def _select(db: sqlite3.Connection, query: str, key: list[str]) -> dict[str, Any]:
    cursor = db.execute(query)
    columns = [column[0] for column in cursor.description]
    rows = _limited(dict(zip(columns, row)) for row in cursor)  # noqa: B905
    return {"rows": rows, "key": key, "columns": columns}


def _blob_as_json(blob: bytes) -> dict[str, str]:
    return {"blob": blob.hex()}


def main() -> None:
    for line in sys.stdin:
        try:
            answer = json.dumps({"ok": read(**json.loads(line))}, default=_blob_as_json)
        except (OSError, ValueError, RecursionError, sqlite3.Error) as error:
            answer = json.dumps({"error": str(error)})
        print(answer, flush=True)


if __name__ == "__main__":
    main()
