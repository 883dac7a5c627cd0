"""Arguments that a tool may well accept, taken from its schema and from the rows around the solution."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, islice
from random import Random
from typing import Any

from mcpyard.changes import Row
from mcpyard.checks import Rows
from mcpyard.grader.values import matches
from mcpyard.results import Result
from mcpyard.shapes import Schema, arms
from mcpyard.task import Task

_NEW_TEXT = "something else"
_SAMPLES = {"date": "2031-05-17", "date-time": "2031-05-17T13:37:00Z", "email": "someone@example.com"}
_TYPES: dict[str, Any] = {"string": str, "integer": int, "number": int | float}
_MAX_DEPTH = 6


class Guesses:
    def __init__(self, sample: dict[str, list[Row]], solution: Result, task: Task) -> None:
        self._random = Random(0)
        self._known: dict[tuple[str, Any, bool], list[Any]] = {}
        touched = [(change.table, change.after or change.before or {}) for change in solution.changes[:200]]
        self._near = [_by_argument_name(*found) for found in touched]
        self._near += [call.arguments for call in solution.calls if isinstance(call.arguments, dict)]
        loose = [(rule.table, row) for rule in task.allow for row in _offered(rule, sample)]
        loose += [(c.table, c.after or {}) for c in solution.changes[:200] if c.kind == "added"]
        self._loose = [_by_argument_name(*found) for found in loose]
        taken = [change.before for change in solution.changes[:200]]
        self.twins = [(rule.table, row) for rule in task.expect for row in _offered(rule, sample, taken)]
        """Rows that the solution leaves alone, though an expectation's `where` fits them too."""
        others = ((table, row) for table, rows in sample.items() for row in rows)
        self._rows = self._near + [_by_argument_name(*found) for found in (*self.twins, *others)]

    def instead_of(self, value: Any, name: str, schema: Schema, root: Schema) -> Iterator[Any]:
        """Other values for an argument, each different in one place."""
        schema = _plain(schema, root)
        if "enum" in schema:
            yield from (other for other in schema["enum"] if other != value)
        elif isinstance(value, bool):
            yield not value
        elif isinstance(value, int | float):
            yield from (value + 1, value - 1, value * 2 + 5, *self._peers(value, name))
        elif isinstance(value, str):
            yield _NEW_TEXT
            # A code, a date or an address has to keep its shape.
            near = re.sub(r"[0-9](?=[^0-9]*$)", lambda digit: str(int(digit[0]) % 8 + 1), value)
            if near != value:
                yield near
            if " " not in value:
                yield f"x{value[1:]}"
            yield from self._peers(value, name)
        elif isinstance(value, list) and value:
            yield from (value[:-1], [*value, value[-1]])

    def aimed(self, schema: Schema) -> Iterator[dict[str, Any]]:
        """Calls on the rows where a grader can be loose: those that are new, and those under an allowance.

        The first argument is taken to name the row. Each of the others is changed in turn.
        """
        fields, required = schema.get("properties", {}), schema.get("required", [])
        for row in self._loose:
            if not required or row.get(required[0]) is None:
                continue
            known = {
                name: row[name] if name in row else self.value_for(name, fields.get(name, {}), schema)
                for name in fields
            }
            plain = {name: known.get(name) for name in required}
            yield plain
            for name in [name for name in fields if name != required[0] and name in row]:
                for other in islice(self.instead_of(known[name], name, fields[name], schema), 1):
                    yield plain | {name: other}

    def for_tool(self, schema: Schema) -> Iterator[dict[str, Any]]:
        """By turns, calls on what the solution touched and calls on anything."""
        for turn in count():
            yield self.value_for("", schema, schema, self._rows if turn % 2 else self._near, {})

    def value_for(
        self,
        name: str,
        schema: Schema,
        root: Schema,
        rows: list[Row] | None = None,
        row: Row | None = None,
        depth: int = 0,
    ) -> Any:
        schema, random, rows = _plain(schema, root), self._random, rows or self._rows
        kind = schema.get("type")
        if "enum" in schema or "const" in schema:
            return random.choice(schema.get("enum") or [schema.get("const")])
        if kind == "boolean":
            return not schema.get("default", random.random() < 0.5)
        if depth > _MAX_DEPTH:
            return None
        if kind == "array":
            return [
                self.value_for(name.removesuffix("s"), schema.get("items", {}), root, rows, None, depth + 1)
            ]
        if kind == "object":
            fields = schema.get("properties", {})
            names = [n for n in fields if n in schema.get("required", ()) or random.random() < 0.4]
            # One row gives as many as it can, because a product and its place go together.
            row = next((r for r in random.choices(rows or [{}], k=30) if not r.keys().isdisjoint(names)), {})
            return {n: self.value_for(n, fields[n], root, rows, row, depth + 1) for n in names}
        wanted = _TYPES.get(str(kind), str)
        fresh = (
            _SAMPLES.get(schema.get("format", ""), _NEW_TEXT)
            if wanted is str
            else schema.get("minimum", 1) or 1
        )
        if row and isinstance(row.get(name), wanted) and random.random() < 0.75:
            return row[name]
        if (key := (name, wanted, rows is self._near)) not in self._known:
            cells = [(c, v) for r in rows for c, v in r.items() if isinstance(v, wanted)]
            alike = [v for c, v in cells if c == name] or [v for c, v in cells if c in name.split("_")]
            self._known[key] = alike or [v for _, v in cells]
        known = self._known[key]
        return random.choice(known) if known and random.random() < 0.7 else fresh

    def _peers(self, value: Any, name: str) -> list[Any]:
        """Other values from the columns that hold this one. Numbers meet by chance, so they go by name."""
        columns = {name}
        if isinstance(value, str):
            columns |= {column for row in self._rows for column, cell in row.items() if cell == value}
        cells = (row[c] for row in self._rows for c in row if c in columns and type(row[c]) is type(value))
        return [cell for cell in dict.fromkeys(cells) if cell != value]


def inner_schema(schema: Schema, part: str | int, root: Schema) -> Schema:
    schema = _plain(schema, root)
    inner = schema.get("items") if isinstance(part, int) else schema.get("properties", {}).get(part)
    return inner if isinstance(inner, dict) else {}


def _plain(schema: Any, root: Schema) -> Schema:
    """The first thing that it may be."""
    return next(arms(schema, root), {})


def _offered(rule: Rows, sample: dict[str, list[Row]], but: Sequence[Row | None] = ()) -> list[Row]:
    rows = [row for row in sample.get(rule.table, []) if row not in but] if rule.kind != "added" else []
    return [row for row in rows if all(matches(v, row.get(column)) for column, v in rule.where.items())][:2]


def _by_argument_name(table: str, row: Row) -> Row:
    """A row of `orders` also offers its `id` as `order_id`, and its name or else its key as `order`."""
    noun = table.removesuffix("s")
    return (
        {noun: row.get("name", next(iter(row.values()), None))}
        | {f"{noun}_{c}": v for c, v in row.items()}
        | row
    )
