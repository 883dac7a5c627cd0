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
from pathlib import Path
from typing import Any

MAX_TEXT_BYTES = 2**20
MAX_ROWS = 1_000_000


def read(files: str | None, sqlite: str | None) -> list[dict[str, Any]]:
    parts = [_database(Path(sqlite))] if sqlite and os.path.lexists(sqlite) else []
    if files:
        skipped = {Path(sqlite + end) for end in ("", "-wal", "-shm", "-journal")} if sqlite else set()
        if Path(files).is_symlink():
            raise ValueError("its folder has become a link")
        rows = _at_most(_file(path, Path(files)) for path in _below(Path(files)) if path not in skipped)
        columns = ["path", "kind", "text", "sha256", "mode"]
        parts.append({"files": {"rows": rows, "key": ["path"], "columns": columns}})
    return parts


def _at_most(rows: Iterator[dict[str, Any]]) -> list[dict[str, Any]]:
    found = [row for _, row in zip(range(MAX_ROWS), rows)]  # noqa: B905
    if next(rows, None):
        raise ValueError(f"a table has more than {MAX_ROWS} rows")
    return found


def _below(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        yield path
        if stat.S_ISDIR(path.lstat().st_mode):
            yield from _below(path)


def _file(path: Path, folder: Path) -> dict[str, Any]:
    facts, text, digest = path.lstat(), None, None
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
    kind = kinds.get(stat.S_IFMT(facts.st_mode), "other")
    if kind == "link":
        text = _text(os.readlink(os.fsencode(path)))  # noqa: PTH115
    elif kind == "file":
        if facts.st_size <= MAX_TEXT_BYTES:
            with suppress(UnicodeDecodeError):
                text = path.read_bytes().decode()
        digest = _sha256(path) if text is None else None
    name, mode = _text(os.fsencode(path.relative_to(folder))), f"{stat.S_IMODE(facts.st_mode):o}"
    return {"path": name, "kind": kind, "text": text, "sha256": digest, "mode": mode}


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(2**20):
            digest.update(piece)
    return digest.hexdigest()


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _database(path: Path) -> dict[str, Any]:
    # Not `ro`, under which the journal of a server that was killed can't be rolled back.
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=2, uri=True)) as db:
        db.text_factory = _text
        db.executescript("PRAGMA query_only = ON; PRAGMA trusted_schema = OFF; BEGIN")
        listing = "SELECT name, type, sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'"
        tables = {"sqlite_schema": _selected(db, listing, ["name"])}
        shadows = {name for _, name, kind, *_ in db.execute("PRAGMA table_list") if kind == "shadow"}
        for name, kind, sql in db.execute(listing).fetchall():
            if kind != "table" or name in shadows:
                continue
            try:
                key = db.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [name])
                query = 'SELECT * FROM "{}"'.format(name.replace('"', '""'))
                tables[name] = _selected(db, query, [column for (column,) in key])
            except sqlite3.OperationalError as error:
                # Without its module, a virtual table's shadow tables count as plain ones, and show its rows.
                if "no such module" not in str(error) or not sql.upper().startswith("CREATE VIRTUAL"):
                    raise
        return tables


def _selected(db: sqlite3.Connection, query: str, key: list[str]) -> dict[str, Any]:
    cursor = db.execute(query)
    columns = [column[0] for column in cursor.description]
    return {"rows": _at_most(dict(zip(columns, row)) for row in cursor), "key": key, "columns": columns}  # noqa: B905


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            answer = json.dumps({"ok": read(**json.loads(line))}, default=lambda blob: {"blob": blob.hex()})
        except (OSError, ValueError, RecursionError, sqlite3.Error) as error:
            answer = json.dumps({"error": str(error)})
        print(answer, flush=True)
