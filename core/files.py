"""Write a run's files, whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from mcpyard.errors import InputError, Problem, YardError

RUNS = Path("mcpyard-runs")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make a file's folder, and turn a failure to write the file into a `YardError`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise YardError(f"Can't write {path}: {error.strerror}.") from error


def write_bytes(path: Path, data: bytes, *, durable: bool = False, keep_mode: bool = False) -> None:
    """Write a file atomically. A `durable` one survives a power cut, at the cost of an fsync.

    With `keep_mode`, the file must exist, and keeps its permissions.
    """
    with writing(path):
        draft = path.with_name(f".{path.name}.part")
        try:
            with draft.open("wb") as file:
                if keep_mode:
                    shutil.copymode(path, draft)
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            raise


def write_json(path: Path, value: Any, *, durable: bool = False) -> None:
    """Write a value as indented JSON, atomically."""
    write_bytes(path, to_json(value, indent=2) + b"\n", durable=durable)


def append_json_line(path: Path, value: Any) -> None:
    """Add a value to a JSON Lines file."""
    with writing(path), path.open("ab") as file:
        file.write(to_json(value) + b"\n")


def new_folder(path: Path | None, kind: str) -> Path:
    """Make the output folder that the user named, or a new one. Earlier results are never written over."""
    path = path or RUNS / f"{kind}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    try:
        path.mkdir(parents=True)
    except FileExistsError:
        raise InputError(Problem("already exists.", "Name a new output folder.", str(path))) from None
    except OSError as error:
        raise InputError(
            Problem(f"can't be made: {error.strerror}.", "Name another output folder.", str(path))
        ) from None
    return path


@contextmanager
def undone_if_refused(folder: Path) -> Iterator[None]:
    """Remove a new folder if the run is refused, so that the corrected command can use its name."""
    try:
        yield
    except (InputError, YardError):
        if not (folder / "episodes").exists():
            shutil.rmtree(folder, ignore_errors=True)
        raise
