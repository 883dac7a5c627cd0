"""Recognise, by their content, the files that give a task's answers away: tasks, runs and exports."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mcpyard.documents import MAX_BYTES
from mcpyard.family_source import defines_family
from mcpyard.task_keys import TaskKeys

TASK = "a task"
FAMILY = "a family of tasks"
RUN = "part of a run"
EXPORT = "an export"

_HEAD_BYTES = 4096
_ANSWER_KEYS = (
    *("expect", "allow", "answer", "evidence", "reply", "calls", "sql", "python"),
    *("solution", "solution_reply"),
)

# Each format that mcpyard writes is in one of the next three tables.
_RECORD_KEYS = (
    {"mcpyard_version"},  # result.json and interop.json.
    {"agent_settings", "versions", "tasks"},  # run.json.
    {"state_hash", "task", "reasons"},  # What --json prints.
    {"outcome", "tool", "arguments", "changes"},  # calls.jsonl.
)
_EXPORT_STARTS = re.compile(
    rb"run,task,attempt,status,score,"
    rb'|<\?xml [^>]*>\s*<testsuites name="mcpyard"'
    rb'|\{"task":"[^"]*","attempt":[0-9]+,"reward":[^,]*,"messages":'  # report --sft.
    rb"|<!doctype html>.*<title>mcpyard</title>"
    rb'|schema_version = .*\nmcpyard_checksum = "'  # Harbor's task.toml.
    rb'|environment_name = "mcpyard"\n\Z',  # AgentEnv's env.toml.
    re.DOTALL,
)
_PARTS_BESIDE = {
    "run.json": ("episodes", "tasks", "logs", "index.sqlite"),
    "objects/result.json": ("objects", "logs"),
    "task.toml": ("solution", "tests", "environment"),
    "envs/*/env.toml": ("envs", "agents", "artifacts"),
}
"""By the file that marks a folder as one of ours, the folder's other parts."""

MARKING_NAMES = frozenset(pattern.partition("/")[0] for pattern in _PARTS_BESIDE)
"""A folder with none of these names in it has no `record_parts`."""

_TELLING_WORDS = (b"prompt", b"mcpyard_version", b"agent_settings", b"state_hash", b"outcome")


def kind_of_file(path: str | Path) -> str | None:
    """Return what a regular file is, whatever its name, or None if it gives nothing away."""
    try:
        with open(path, "rb", buffering=0, opener=_without_blocking) as file:
            head = file.read(_HEAD_BYTES) or b""
            if b"\0" in head:
                return None
            rest = file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES)) or b""
    except OSError:  # A sandbox has no more rights than we have.
        return None

    content = (head + rest).removeprefix(b"\xef\xbb\xbf")
    if _EXPORT_STARTS.match(content, endpos=_HEAD_BYTES):
        return EXPORT
    for table in _tables(content):
        if any(keys <= table.keys() for keys in _RECORD_KEYS):
            return RUN
        if _is_task(table):
            return TASK
    if defines_family(content):
        return FAMILY
    return None


def record_parts(folder: Path) -> dict[Path, str]:
    """Return the parts of a run or an export that lie directly in a folder, each with its kind."""
    parts: dict[Path, str] = {}
    for pattern, names in _PARTS_BESIDE.items():
        with suppress(OSError):
            for mark in folder.glob(pattern):
                kind = kind_of_file(mark) if mark.is_file() else None
                if kind in (RUN, EXPORT):
                    parts |= {folder / name: kind for name in names if (folder / name).exists()}
    return parts


def _without_blocking(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def _tables(content: bytes) -> Iterator[dict[str, Any]]:
    """Yield the top-level tables of a text that is TOML, JSON or JSON Lines, if they could be ours."""
    if b"prompt" in content and b"environment" in content:
        with suppress(ValueError, RecursionError):
            yield tomllib.loads(content.decode())

    if content.lstrip()[:1] not in (b"{", b"[") or not _has_telling_word(content):
        return
    for value in _json_values(content):
        members = value if isinstance(value, list) else [value]
        yield from (member for member in members if isinstance(member, dict))


def _json_values(content: bytes) -> Iterator[Any]:
    """Yield a JSON text's value, or else that of each line which is a JSON object."""
    with suppress(ValueError, RecursionError):
        yield json.loads(content)
        return
    for line in content.splitlines():
        if line.lstrip().startswith(b"{") and _has_telling_word(line):
            with suppress(ValueError, RecursionError):
                yield json.loads(line)


def _has_telling_word(content: bytes) -> bool:
    """Return whether a text has a key of a task or a record. Most have none, and need no parsing."""
    return any(word in content for word in _TELLING_WORDS)


def _is_task(table: dict[str, Any]) -> bool:
    """Return whether a table has a prompt, an environment, and a check or a solution that we can read.

    One is enough, since a task with a mistake elsewhere still gives its answers away.
    """
    if "prompt" not in table or "environment" not in table:
        return False
    for key in table.keys() & _ANSWER_KEYS:
        with suppress(ValidationError, RecursionError):
            TaskKeys.model_validate({"prompt": "any", "environment": "items", key: table[key]})
            return True
    return False
