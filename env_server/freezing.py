"""Save an episode's state as a new seed."""

import json
from datetime import datetime
from pathlib import Path

from mcpyard.env_server.seeding import compile_seed
from mcpyard.env_server.state import State
from mcpyard.errors import InputError, Mistakes, Problem
from mcpyard.seeds import DATABASE_SUFFIXES


def freeze(state: State, clock: datetime, path: Path) -> str:
    """Write a state to a new JSON or SQLite file, and return the hash of that seed.

    The seed is compiled and compared with the state first, so a file that is written loses nothing.
    """
    suffix = path.suffix.lower()
    if suffix not in (".json", *DATABASE_SUFFIXES):
        raise InputError(Problem("is no name for a frozen seed.", "End it in .json or .db.", str(path)))

    tables = state.state(as_stored=True)
    try:
        seed = compile_seed(state.environment.schema, tables, clock.timestamp())
    except Mistakes:
        raise _rows_differ(path) from None

    restored = State(state.environment, seed)
    if restored.state() != state.state():
        raise _rows_differ(path)
    if lost := restored.differing_indexes(state):
        what = f"can't hold the rows of {lost[0]!r}, because a seed has no virtual tables."
        raise InputError(Problem(what, "Fill it with triggers, and not in a tool.", str(path)))

    if suffix == ".json":
        _create(path, json.dumps(tables, indent=1, ensure_ascii=False).encode())
    else:
        _create(path, seed.database)
    return seed.hash


def _rows_differ(path: Path) -> InputError:
    what = "can't hold this state, which may have edits to rows that the schema inserts."
    return InputError(Problem(what, "Move those rows from the schema to the seed.", str(path)))


def _create(path: Path, content: bytes) -> None:
    try:
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise InputError(
            Problem(f"can't be made: {error.strerror}.", "Name a new file.", str(path))
        ) from None
