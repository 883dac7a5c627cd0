"""Errors, sorted by who has to read them.

McpyardError
├── ToolError     the agent: a call was refused, and nothing changed
├── ScriptError   a script's author: the script could not go on
├── Mistakes      a file's reader, which turns them into an InputError
├── InputError    the user: a wrong file or command line (exit status 2)
└── YardError     the operator: a fault of ours, which never becomes a score (exit status 3)
    └── PermanentError   one that another try can't cure, so a job doesn't retry it
"""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import NamedTuple

Where = tuple[str | int, ...]
Notify = Callable[[str], None]
"""Shows a line to the user."""


class Mistake(NamedTuple):
    """Something wrong in a piece of data, found by code that doesn't know which file it came from."""

    where: Where
    what: str
    fix: str


class Problem(NamedTuple):
    """Something wrong that the user can put right."""

    what: str
    fix: str = ""
    file: str = ""
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}{': ' if place else ''}{self.what} {self.fix}".rstrip()


class McpyardError(Exception):
    """The base of every error that mcpyard raises."""


class ToolError(McpyardError):
    """Raise this in a tool to refuse a call. The agent reads the message."""


class ScriptError(McpyardError):
    """A script met an answer that it can't go on from."""


class Mistakes(McpyardError):
    """All the mistakes in one piece of data."""

    def __init__(self, found: list[Mistake]) -> None:
        super().__init__(found)
        self.found = found

    def __str__(self) -> str:
        return "\n".join(f"{format_path(where)}: {what} {fix}" for where, what, fix in self.found)


class InputError(McpyardError):
    """All the problems in a file or a command line."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class YardError(McpyardError):
    """A sandbox, an environment's process or another part of the machinery failed."""


class PermanentError(YardError):
    """A fault that would only happen again, such as a missing program or a refused key."""


class ModelRefusal(McpyardError):
    """A model's service gave no answer to one request. Whose fault that is has yet to be found."""

    def __init__(
        self,
        words: str,
        *,
        is_transient: bool,
        is_about_quota: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(words)
        self.is_transient = is_transient
        self.is_about_quota = is_about_quota
        self.retry_after = retry_after


def printable(text: str) -> str:
    """An exception's text can hold a lone surrogate, which no JSON writer of ours takes."""
    return text.encode(errors="backslashreplace").decode()


def format_path(where: Where) -> str:
    """Write a place as `expect[2].row`, counting from 1 as people do."""
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in where).lstrip(".")


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The fix for a misspelt name."""
    names = {name.lower(): name for name in known}
    if close := get_close_matches(wrong.strip().lower()[:200], names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    return f"Use one of: {', '.join(names.values())}." if names else "Remove it."
