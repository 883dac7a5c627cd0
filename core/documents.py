"""Read the TOML and JSON files that users write, and point at the line of each mistake."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from mcpyard.errors import InputError, Mistake, Problem, Where, format_path, suggest

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 32
MAX_PROBLEMS = 50

_TOML_LINE = re.compile(r"^[ \t]*(?:(\[\[?)([\w. \"'-]+)\]|[\"']?([\w-]+)[\"']?[ \t]*[=.])", re.MULTILINE)
_STRING = r"\"(?:[^\"\\\n]|\\.)*\"|'[^'\n]*'"
_TOKEN = re.compile(rf"{_STRING}|#.*|[\w$-]+|[\[\]{{}},]")


class StrictModel(BaseModel):
    """The base of every model that users fill in. A misspelt key is refused, never skipped."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_keys(cls, data: Any, validate: Any) -> Any:
        try:
            return validate(data)
        except ValidationError as error:
            raise ValidationError.from_exception_data(
                cls.__name__, list(map(cls._hint, error.errors()))
            ) from None

    @classmethod
    def _known_keys(cls) -> list[str]:
        """Return the keys to suggest in place of an unknown one."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def _hint(cls, error: ErrorDetails) -> InitErrorDetails:
        kind, text = error["type"], error["msg"]
        if kind == "extra_forbidden":
            known = cls._known_keys()
            kind, text = "unknown_key", f"unknown key. {suggest(str(error['loc'][-1]), known)}"
        problem = PydanticCustomError(kind, "{text}", {"text": text})
        return {"type": problem, "loc": error["loc"], "input": error["input"]}


ModelT = TypeVar("ModelT", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    """A parsed file that remembers its text."""

    path: Path
    text: str
    data: Any

    @classmethod
    def read(cls, path: Path) -> "Document":
        text, kind = read_text(path), "JSON" if path.suffix.lower() == ".json" else "TOML"
        try:
            data = json.loads(text, object_pairs_hook=_unique_keys) if kind == "JSON" else tomllib.loads(text)
            too_deep = nests_deeper(data, MAX_DEPTH)
        except RecursionError:
            too_deep = True
        except ValueError as error:
            line = re.search(r"line (\d+)", str(error))
            problem = Problem(f"not valid {kind}: {error}.", "Correct it.", str(path), line and int(line[1]))
            raise InputError(problem) from None
        if too_deep:
            raise InputError(Problem(f"nested more than {MAX_DEPTH} deep.", "Flatten it.", str(path)))
        return cls(path, text, data)

    def parse(self, form: type[ModelT]) -> ModelT:
        try:
            return form.model_validate(self.data)
        except ValidationError as error:
            raise self.error(validation_mistakes(error)) from None

    def error(self, mistakes: Iterable[Mistake]) -> InputError:
        """Return an error that gives this file and a line for each mistake."""
        return located_error(mistakes, str(self.path), self.line)

    def line(self, where: Where) -> int:
        """The line of a value, or of the nearest thing around it. Neither parser reports positions."""
        offset, depth = 0, 0
        for place, start in _toml_places(self.text):
            if len(place) > depth and place == where[: len(place)]:
                offset, depth = start, len(place)
        for part in where[depth:]:
            offset = _find_inline(self.text, offset, part)
        return self.text.count("\n", 0, offset) + 1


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
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(Problem(f"larger than {max_bytes >> 20} MiB.", "Make it smaller.", str(path)))
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(Problem("not UTF-8 text.", "Save it as UTF-8.", str(path), line)) from None
    except OSError as error:
        raise InputError(Problem(f"can't be read: {error.strerror}.", "Check the path.", str(path))) from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} appears twice")
    return found


def nests_deeper(data: Any, depth: int) -> bool:
    level = [data]
    for _ in range(depth + 1):
        nests = (
            value.values() if isinstance(value, dict) else value
            for value in level
            if isinstance(value, dict | list)
        )
        level = [inner for nest in nests for inner in nest]
    return bool(level)


def _mistake(error: ErrorDetails) -> Mistake:
    if error["type"] == "missing":
        return Mistake(error["loc"], "missing.", "Add it.")
    what = error["msg"].removeprefix("Value error, ")
    if error["type"] in ("unknown_key", "value_error"):
        return Mistake(error["loc"], what, "")
    wanted = "Input should be a table" if error["type"] in ("model_type", "dict_type") else what
    return Mistake(error["loc"], f"{error['input']!r:.60} won't do.", wanted.replace("Input", "It", 1) + ".")


def _toml_places(text: str) -> Iterator[tuple[Where, int]]:
    """Each table header and each key that starts a line, with its offset."""
    table: Where = ()
    entries: Counter[Where] = Counter()
    for match in _TOML_LINE.finditer(text):
        bracket, header, key = match.groups()
        if key:
            yield (*table, key), match.start(3)
            continue
        table = ()
        names = [name.strip(" \"'") for name in header.split(".")]
        for position, name in enumerate(names, 1):
            table = (*table, name)
            if bracket == "[[" and position == len(names):
                entries[table] += 1
            yield table, match.start(2)
            if table in entries:
                table = (*table, entries[table] - 1)
                yield table, match.start(2)


def _find_inline(text: str, offset: int, part: str | int) -> int:
    """The offset of a key or an index in the first `{...}` or `[...]` from `offset` on."""
    depth, index, starts_entry = 0, -1, False
    for match in _TOKEN.finditer(text, offset):
        token = match[0]
        if token.startswith("#"):
            continue
        if starts_entry:
            index += 1
            if part in (index, token.strip("\"'")):
                return match.start()
        depth += (token in "[{") - (token in "]}")
        if depth <= 0 and token in "]}":
            break
        starts_entry = depth == 1 and token in "[{,"
    return offset
