"""Read the TOML and JSON files that users write, and point at the line of each mistake."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from mcpyard.errors import InputError, Mistake, Problem, Where, format_path, suggest
from mcpyard.toml_lines import find_line

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 32
MAX_PROBLEMS = 50

ModelT = TypeVar("ModelT", bound=BaseModel)


class StrictModel(BaseModel):
    """The base of every model that users fill in. A misspelt key is refused, never skipped."""

    # With `defer_build`, a program pays only for the models that it uses.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_keys(cls, data: Any, validate: Any) -> Any:
        """Add the nearest known key to each error about an unknown one."""
        try:
            return validate(data)
        except ValidationError as error:
            errors = [cls._with_suggestion(details) for details in error.errors()]
            raise ValidationError.from_exception_data(cls.__name__, errors) from None

    @classmethod
    def _known_keys(cls) -> list[str]:
        """Return the keys to suggest in place of an unknown one."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def _with_suggestion(cls, error: ErrorDetails) -> InitErrorDetails:
        """Return an error in the form that can be raised again, with a suggestion if its key is unknown."""
        kind = error["type"]
        text = error["msg"]
        if kind == "extra_forbidden":
            kind = "unknown_key"
            text = f"unknown key. {suggest(str(error['loc'][-1]), cls._known_keys())}"
        problem = PydanticCustomError(kind, "{text}", {"text": text})
        return {"type": problem, "loc": error["loc"], "input": error["input"]}


@dataclass(frozen=True)
class Document:
    """A parsed file that remembers its text."""

    path: Path
    text: str
    data: Any

    @classmethod
    def read(cls, path: Path) -> Self:
        """Parse a `.json` file as JSON, and any other as TOML. Raise `InputError` if that fails."""
        return cls.of_text(path, read_text(path))

    @classmethod
    def of_text(cls, path: Path, text: str) -> Self:
        """Parse a text as `read` would if the file held it."""
        is_json = path.suffix.lower() == ".json"
        too_deep = Problem(f"nested more than {MAX_DEPTH} deep.", "Flatten it.", str(path))
        try:
            data = _parse_json(text) if is_json else tomllib.loads(text)
        except RecursionError:
            raise InputError(too_deep) from None
        except ValueError as error:
            raise InputError(_syntax_problem(error, "JSON" if is_json else "TOML", path)) from None

        if nests_deeper(data, MAX_DEPTH):
            raise InputError(too_deep)
        return cls(path, text, data)

    def parse(self, model: type[ModelT]) -> ModelT:
        """Return the data as a model, or raise `InputError` with all that doesn't fit."""
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            raise self.error(validation_mistakes(error)) from None

    def error(self, mistakes: Iterable[Mistake]) -> InputError:
        """Return an error that gives this file and a line for each mistake."""
        return located_error(mistakes, str(self.path), self.line)

    def line(self, where: Where) -> int:
        """Return the line of a value, or of the nearest thing around it."""
        return find_line(self.text, where)


def located_error(
    mistakes: Iterable[Mistake], file: str, line_of: Callable[[Where], int | None]
) -> InputError:
    """Return an error with a problem for each of the first mistakes, and a count of the rest."""
    found = list(mistakes)
    problems = []
    for where, what, fix in found[:MAX_PROBLEMS]:
        text = f"{format_path(where)}: {what}" if where else what
        problems.append(Problem(text, fix, file, line_of(where)))
    if len(found) > MAX_PROBLEMS:
        problems.append(Problem(f"and {len(found) - MAX_PROBLEMS} more.", file=file))
    return InputError(*problems)


def validation_mistakes(error: ValidationError) -> list[Mistake]:
    """Return pydantic's errors in our words."""
    return [_mistake(details) for details in error.errors()]


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Return the text of a user's file, or raise `InputError` with the reason why it can't be read."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(Problem(f"larger than {max_bytes >> 20} MiB.", "Make it smaller.", str(path)))
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(Problem("not UTF-8 text.", "Save it as UTF-8.", str(path), line)) from None
    except OSError as error:
        raise InputError(Problem(f"can't be read: {error.strerror}.", "Check the path.", str(path))) from None


def nests_deeper(data: Any, depth: int) -> bool:
    """Return whether a value lies inside more than `depth` lists and dicts. No recursion is used."""
    level = [data]
    for _ in range(depth + 1):
        next_level: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                next_level += value.values()
            elif isinstance(value, list):
                next_level += value
        if not next_level:
            return False
        level = next_level
    return True


def _parse_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_unique_keys)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, and refuse a repeated key, which would silently replace the first."""
    found = dict(pairs)
    if len(found) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {repeated!r} appears twice")
    return found


def _syntax_problem(error: ValueError, language: str, path: Path) -> Problem:
    """Return a parser's error as a problem. Only the error's text has the line."""
    match = re.search(r"line (\d+)", str(error))
    line = int(match[1]) if match else None
    return Problem(f"not valid {language}: {error}.", "Correct it.", str(path), line)


def _mistake(error: ErrorDetails) -> Mistake:
    """Return one of pydantic's errors in our words."""
    where = error["loc"]
    if error["type"] == "missing":
        return Mistake(where, "missing.", "Add it.")

    message = error["msg"].removeprefix("Value error, ")
    if error["type"] in ("unknown_key", "value_error"):
        return Mistake(where, message, "")  # We wrote the message, and it holds the fix.
    if error["type"] in ("model_type", "dict_type"):
        message = "Input should be a table"
    return Mistake(where, f"{error['input']!r:.60} won't do.", message.replace("Input", "It", 1) + ".")
