"""Errors, sorted by who has to read them.

McpyardError
├── ToolError     the agent: a call was refused, and nothing changed
├── ScriptError   a script's author: the script could not go on
├── Mistakes      a file's reader, which turns them into an InputError
├── InputError    the user: a wrong file or command line (exit status 2)
└── YardError     the operator: a fault of ours, which never becomes a score (exit status 3)
    ├── Interruption     one that another episode caused, so a job retries it without counting
    └── PermanentError   one that another try can't cure, so a job doesn't retry it
        └── OutOfCredit      the account at a model's service can't pay for a request

Wrong input is reported in three steps:

1. Code that checks data yields a `Mistake`. It knows a place, such as `expect[2].row`, but no file.
2. If that code can't go on, it raises its mistakes together as `Mistakes`. Users never see this exception.
3. The caller that knows the file, such as `task.error`, turns each into a `Problem`, which has a file and
   a line. An `InputError` holds those, and the user reads it.
"""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import NamedTuple

Where = tuple[str | int, ...]
"""A place in a piece of data, as the keys and indexes that lead to it."""
Notify = Callable[[str], None]
"""Shows a line to the user."""


class Mistake(NamedTuple):
    """Something wrong at a place in some data. It has no file or line yet: see `Problem`."""

    where: Where
    what: str
    fix: str


class Problem(NamedTuple):
    """One line of an error for the user: what is wrong, the fix, and the file and line if there are any."""

    what: str
    fix: str = ""
    file: str = ""
    line: int | None = None

    def __str__(self) -> str:
        text = f"{self.what} {self.fix}".rstrip()
        place = self.file
        if not place.isprintable():
            place = repr(place)  # A line break in a file's name must not forge a line of output.
        if self.line:
            place += f":{self.line}"
        if not place:
            return text
        return f"{place}: {text}"


class McpyardError(Exception):
    """The base of every error that mcpyard raises."""


class ToolError(McpyardError):
    """Raise this in a tool to refuse a call. The agent reads the message."""


class ScriptError(McpyardError):
    """A script met an answer that it can't go on from."""


class Mistakes(McpyardError):
    """Carries the mistakes in some data up to a caller that knows the file, and makes an `InputError`."""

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


class Interruption(YardError):
    """An environment that several episodes share has died during another episode's work."""


class PermanentError(YardError):
    """A fault that would only happen again, such as a missing program or a refused key."""


class OutOfCredit(PermanentError):
    """A model's service wants more money. It may still answer a shorter request."""


def printable(text: str) -> str:
    """Return the text with lone surrogates escaped. An exception's text can hold one, and JSON can't."""
    return text.encode(errors="backslashreplace").decode()


def format_path(where: Where) -> str:
    """Write a place as `expect[2].row`, counting from 1 as people do."""
    text = ""
    for part in where:
        if isinstance(part, int):
            text += f"[{part + 1}]"
        else:
            text += f".{part}"
    return text.lstrip(".")


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return the fix for a misspelt name: the nearest known name, or else all of them."""
    names = {name.lower(): name for name in known}
    if not names:
        return "Remove it."
    close = get_close_matches(wrong.strip().lower()[:200], names, n=1)
    if close:
        return f"Did you mean {names[close[0]]!r}?"
    return f"Use one of: {', '.join(names.values())}."
