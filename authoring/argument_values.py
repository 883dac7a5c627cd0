"""Guess arguments that a tool may accept, from its schema and from the rows around the solution."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random
from typing import Any

from mcpyard.authoring.solution import PlayedSolution
from mcpyard.changes import Row
from mcpyard.checks import Rows
from mcpyard.grader.values import matches
from mcpyard.shapes import Schema, arms

MAX_CHANGES = 200
MAX_DEPTH = 6
ROWS_PER_RULE = 2

_NEW_TEXT = "something else"
_TEXT_BY_FORMAT = {"date": "2031-05-17", "date-time": "2031-05-17T13:37:00Z", "email": "someone@example.com"}
_PYTHON_TYPES: dict[str, Any] = {"string": str, "integer": int, "number": int | float}
_LAST_DIGIT = re.compile(r"[0-9](?=[^0-9]*$)")


class ArgumentValues:
    """A source of guesses for one solution. They are random, but the same each time."""

    def __init__(self, solution: PlayedSolution) -> None:
        task = solution.task
        sample = solution.sample
        changes = solution.result.changes[:MAX_CHANGES]
        self._random = Random(0)
        self._candidates: dict[tuple[str, Any, bool], list[Any]] = {}

        # The rows that the solution touched, and the arguments that it gave.
        self._near_rows = [_as_arguments(c.table, c.after or c.before or {}) for c in changes]
        for call in solution.result.calls:
            if isinstance(call.arguments, dict):
                self._near_rows.append(call.arguments)

        # The rows where a grader is most often too loose: those under an allowance, and new ones.
        self._target_rows = _rows_matching(task.allow, sample)
        for change in changes:
            if change.kind == "added":
                self._target_rows.append(_as_arguments(change.table, change.after or {}))

        lookalikes = _rows_matching(task.expect, sample, excluded=[change.before for change in changes])
        self.has_lookalike_rows = bool(lookalikes)
        """Whether an expectation's `where` also fits a row that the solution leaves alone."""

        self._all_rows = self._near_rows + lookalikes
        for table, rows in sample.items():
            self._all_rows += [_as_arguments(table, row) for row in rows]

    def instead_of(self, value: Any, name: str, schema: Schema, root: Schema) -> Iterator[Any]:
        """Yield other values for an argument."""
        schema = _first_alternative(schema, root)
        if "enum" in schema:
            yield from (other for other in schema["enum"] if other != value)
        elif isinstance(value, bool):
            yield not value
        elif isinstance(value, int | float):
            yield from (value + 1, value - 1, value * 2 + 5)
            yield from self._values_in_same_columns(value, name)
        elif isinstance(value, str):
            yield from _altered_texts(value)
            yield from self._values_in_same_columns(value, name)
        elif isinstance(value, list) and value:
            yield value[:-1]
            yield [*value, value[-1]]

    def targeted_calls(self, schema: Schema) -> Iterator[dict[str, Any]]:
        """Yield a tool's arguments for calls on the rows that are new or under an allowance.

        The first required argument is taken to name the row. Each of the others is changed in turn.
        """
        fields = schema.get("properties", {})
        required = schema.get("required", [])
        if not required:
            return

        for row in self._target_rows:
            if row.get(required[0]) is None:
                continue

            values = {}
            for name, field in fields.items():
                values[name] = row[name] if name in row else self.value_for(name, field, schema)
            arguments = {name: values.get(name) for name in required}
            yield arguments

            for name, field in fields.items():
                if name in row and name != required[0]:
                    for other in islice(self.instead_of(row[name], name, field, schema), 1):
                        yield arguments | {name: other}

    def random_calls(self, schema: Schema) -> Iterator[dict[str, Any]]:
        """Yield a tool's arguments without end: by turns on what the solution touched, and on any row."""
        while True:
            yield self._guess("", schema, schema, self._near_rows or self._all_rows)
            yield self._guess("", schema, schema, self._all_rows)

    def value_for(self, name: str, schema: Schema, root: Schema) -> Any:
        """Return a value for one argument."""
        return self._guess(name, schema, root, self._all_rows)

    def _guess(
        self, name: str, schema: Schema, root: Schema, rows: list[Row], row: Row | None = None, depth: int = 0
    ) -> Any:
        """Return a value that fits a schema. It is taken from `row` by preference, and otherwise `rows`."""
        schema = _first_alternative(schema, root)
        kind = schema.get("type")
        if "enum" in schema or "const" in schema:
            return self._random.choice(schema.get("enum") or [schema.get("const")])
        if kind == "boolean":
            return not schema.get("default", self._chance(0.5))
        if depth > MAX_DEPTH:
            return None
        if kind == "array":
            return [self._guess(name.removesuffix("s"), schema.get("items", {}), root, rows, None, depth + 1)]
        if kind == "object":
            return self._guess_object(schema, root, rows, depth)
        return self._guess_scalar(name, schema, rows, row)

    def _guess_object(self, schema: Schema, root: Schema, rows: list[Row], depth: int) -> dict[str, Any]:
        fields = schema.get("properties", {})
        required = schema.get("required", ())
        names = [name for name in fields if name in required or self._chance(0.4)]

        # One row gives as many fields as it can, because values such as a product and its shelf go together.
        drawn = self._random.choices(rows or [{}], k=30)
        row = next((row for row in drawn if not row.keys().isdisjoint(names)), {})
        return {name: self._guess(name, fields[name], root, rows, row, depth + 1) for name in names}

    def _guess_scalar(self, name: str, schema: Schema, rows: list[Row], row: Row | None) -> Any:
        python_type = _PYTHON_TYPES.get(str(schema.get("type")), str)
        if row and isinstance(row.get(name), python_type) and self._chance(0.75):
            return row[name]

        key = (name, python_type, rows is self._near_rows)
        if key not in self._candidates:
            self._candidates[key] = _cells_for(name, python_type, rows)
        if self._candidates[key] and self._chance(0.7):
            return self._random.choice(self._candidates[key])

        if python_type is str:
            return _TEXT_BY_FORMAT.get(schema.get("format", ""), _NEW_TEXT)
        return schema.get("minimum") or 1

    def _values_in_same_columns(self, value: Any, name: str) -> list[Any]:
        """Return the other values of the column with the argument's name, and of those that hold its text."""
        columns = {name}
        if isinstance(value, str):  # Equal numbers are mostly a coincidence.
            for row in self._all_rows:
                columns.update(column for column, cell in row.items() if cell == value)

        others = []
        for row in self._all_rows:
            for column, cell in row.items():
                if column in columns and type(cell) is type(value) and cell != value:
                    others.append(cell)
        return list(dict.fromkeys(others))

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def inner_schema(schema: Schema, part: str | int, root: Schema) -> Schema:
    """Return the schema of a list's item or of an object's field."""
    schema = _first_alternative(schema, root)
    inner = schema.get("items") if isinstance(part, int) else schema.get("properties", {}).get(part)
    return inner if isinstance(inner, dict) else {}


def _first_alternative(schema: Any, root: Schema) -> Schema:
    return next(arms(schema, root), {})


def _altered_texts(text: str) -> Iterator[str]:
    """Yield new text, then near misses that keep the shape of a code, a date or an address."""
    yield _NEW_TEXT
    other_digit = _LAST_DIGIT.sub(lambda digit: str(int(digit[0]) % 8 + 1), text)
    if other_digit != text:
        yield other_digit
    if " " not in text:
        yield f"x{text[1:]}"


def _cells_for(name: str, python_type: Any, rows: list[Row]) -> list[Any]:
    """Return the values of one type from the columns whose names fit an argument's best."""
    same_name = []
    part_of_name = []
    any_name = []
    words = name.split("_")
    for row in rows:
        for column, value in row.items():
            if not isinstance(value, python_type):
                continue
            any_name.append(value)
            if column == name:
                same_name.append(value)
            if column in words:
                part_of_name.append(value)
    return same_name or part_of_name or any_name


def _rows_matching(
    rules: Sequence[Rows], sample: dict[str, list[Row]], excluded: Sequence[Row | None] = ()
) -> list[Row]:
    """Return a few seeded rows that fit each rule's `where`, as arguments."""
    found = []
    for rule in rules:
        if rule.kind == "added":
            continue
        rows = [row for row in sample.get(rule.table, []) if _fits(rule, row) and row not in excluded]
        found += [_as_arguments(rule.table, row) for row in rows[:ROWS_PER_RULE]]
    return found


def _fits(rule: Rows, row: Row) -> bool:
    return all(matches(wanted, row.get(column)) for column, wanted in rule.where.items())


def _as_arguments(table: str, row: Row) -> Row:
    """Return a row's values under each name that an argument may have for them.

    A row of `orders` also offers its `id` as `order_id`, and its name or else its first value as `order`.
    """
    noun = table.removesuffix("s")
    first_value = next(iter(row.values()), None)
    prefixed = {f"{noun}_{column}": value for column, value in row.items()}
    return {noun: row.get("name", first_value)} | prefixed | row
