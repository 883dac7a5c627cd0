"""Turn a new task's keys into a file's text, and save that without replacing anything."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from mcpyard.authoring.drafting import as_toml_value
from mcpyard.documents import Document
from mcpyard.errors import InputError, Problem
from mcpyard.task_sources import is_task_file_name

_NAME = re.compile(r"\w[\w-]{0,59}")


def task_document(folder: Path, name: str, keys: dict[str, Any]) -> Document:
    """Return the file that would hold a task. It is TOML, unless a value is null, which only JSON has."""
    if not _NAME.fullmatch(name):
        what = f"{name!r:.80} can't be the task's name."
        raise InputError(Problem(what, "Give up to 60 letters, digits, hyphens and underscores."))
    if not is_task_file_name(f"{name}.toml"):
        raise InputError(Problem(f"{name}.toml is the name of another kind of file.", "Choose another name."))

    data = to_jsonable_python(keys)
    if _holds_null(data):
        text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
        return Document.of_text(folder / f"{name}.json", text)
    return Document.of_text(folder / f"{name}.toml", "\n".join(_toml_lines(data)) + "\n")


def save_new_file(document: Document) -> None:
    """Create a document's file, or raise `InputError` if anything has its name, even a broken link."""
    path = document.path
    try:
        file = path.open("xb")
    except FileExistsError:
        raise InputError(Problem("already exists.", "Choose another name.", str(path))) from None
    except OSError as error:
        raise _unwritable(path, error) from None

    try:
        with file:
            file.write(document.text.encode())
    except OSError as error:
        path.unlink()  # Half a task might pass for a whole one.
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(Problem(f"can't be written: {error.strerror}.", "Check its folder.", str(path)))


def _holds_null(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_null, value.values()))
    if isinstance(value, list):
        return any(map(_holds_null, value))
    return value is None


def _toml_lines(table: dict[str, Any], prefix: str = "") -> list[str]:
    """Return a table's lines. A list of tables gets a header for each, as people write tasks."""
    values = []
    sections = []
    for key, value in table.items():
        if key in ("user", "answer"):
            sections += ["", f"[{prefix}{key}]", *_toml_lines(value, f"{prefix}{key}.")]
        elif _is_list_of_tables(value):
            for entry in value:
                sections += ["", f"[[{prefix}{key}]]", *_toml_lines(entry, f"{prefix}{key}.")]
        else:
            values.append(f"{key} = {as_toml_value(value)}")
    return values + sections


def _is_list_of_tables(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(entry, dict) for entry in value)
