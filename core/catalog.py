"""The tables and tools of an environment, and the check that a task names no others."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcpyard.check_mistakes import row_rules
from mcpyard.checks import CallCheck
from mcpyard.errors import Mistake, Where, suggest
from mcpyard.matchers import Matcher, matchers_in
from mcpyard.script import Step
from mcpyard.shapes import Shape
from mcpyard.task import Task


@dataclass(frozen=True)
class Catalog:
    """What an environment offers."""

    name: str
    tables: dict[str, list[str]]
    """Each table's columns."""
    tools: dict[str, dict[str, Any]]
    """Each tool as `tools/list` describes it."""
    invariants: dict[str, str] = field(default_factory=dict)
    """By name, the query for the first rows that break each invariant."""

    def task_mistakes(self, task: Task) -> Iterator[Mistake]:
        """Yield each table, column, tool and argument that the task names and the environment lacks."""
        yield from self._row_mistakes(task)
        for index, check in enumerate(task.calls):
            yield from self._call_check_mistakes(check, ("calls", index))
        for index, evidence in enumerate(task.evidence):
            for tool in evidence.later_tools:
                yield from _unknown("tool", tool, self.tools, ("evidence", index, "before"))
        for index, tool in enumerate(task.tools or ()):
            yield from _unknown("tool", tool, self.tools, ("tools", index))
        for index, fault in enumerate(task.faults):
            if fault.tool is not None:
                yield from _unknown("tool", fault.tool, self.tools, ("faults", index, "tool"))

        solution = task.solution or []
        yield from self.call_mistakes(solution, "solution")
        for index, step in enumerate(solution):
            is_allowed = task.tools is None or step.tool in task.tools
            if step.tool in self.tools and not is_allowed:
                where = ("solution", index, "tool")
                yield Mistake(where, f"{step.tool!r} is not in `tools`.", "Add it there.")

    def call_mistakes(self, steps: Sequence[Step], key: str) -> Iterator[Mistake]:
        """Yield each unknown tool and argument in a script's steps, which are under `key` in their file."""
        for index, step in enumerate(steps):
            yield from _unknown("tool", step.tool, self.tools, (key, index, "tool"))
            schema = self._input_schema(step.tool)
            if schema.get("additionalProperties") is False and "$literal" not in step.arguments:
                for name in step.arguments:
                    where = (key, index, "arguments", name)
                    yield from _unknown("argument", name, schema.get("properties", {}), where)

    def _input_schema(self, tool: str) -> dict[str, Any]:
        schema: dict[str, Any] = self.tools.get(tool, {}).get("inputSchema", {})
        return schema

    def _row_mistakes(self, task: Task) -> Iterator[Mistake]:
        """Yield each unknown table and column in the expectations and allowances."""
        table_of = {expectation.name: expectation.table for expectation in task.expect}
        for where, rows in row_rules(task):
            yield from _unknown("table", rows.table, self.tables, (*where, rows.kind))
            for key, columns in rows.columns.items():
                for column in columns:
                    yield from self._column_mistakes(rows.table, column, (*where, key, column))

            for place, matcher in matchers_in(rows.columns, where):
                if matcher.ref is not None:
                    name, _, column = matcher.ref.partition(".")
                    yield from self._column_mistakes(table_of.get(name, ""), column, (*place, "ref"))

    def _column_mistakes(self, table: str, column: str, where: Where) -> Iterator[Mistake]:
        """Yield a mistake if the table's columns are known, and this is not one of them."""
        if known := self.tables.get(table):
            yield from _unknown("column", column, known, where)

    def _call_check_mistakes(self, check: CallCheck, where: Where) -> Iterator[Mistake]:
        """Yield each unknown tool, argument and field of an argument in a check on calls."""
        for tool in check.tools:
            yield from _unknown("tool", tool, self.tools, (*where, "tool"))
        for tool in check.later_tools:
            yield from _unknown("tool", tool, self.tools, (*where, "before"))

        schemas = [self._input_schema(tool) for tool in check.tools or self.tools]
        known: list[str] = []
        for schema in schemas:
            known += schema.get("properties", {})
        if not known:
            return

        for name, expected in check.arguments.items():
            place = (*where, "arguments", name)
            yield from _unknown("argument", name, known, place)
            yield from _field_mistakes(expected, Shape.of(schemas).inside(name), place)


def _field_mistakes(expected: Any, shape: Shape, where: Where) -> Iterator[Mistake]:
    """Yield each `json` path in a matcher that the argument's schema doesn't have.

    Such a path matches nothing, so it would let a forbidden call through.
    """
    if isinstance(expected, list):
        for index, each in enumerate(expected):
            yield from _field_mistakes(each, shape.inside("0"), (*where, index))
    if not isinstance(expected, Matcher):
        return

    for key, test in expected.tests.items():
        if key == "json":
            for path, each in test.items():
                yield from _path_mistakes(path, each, shape, (*where, key, path))
        elif key == "one_of":
            for index, each in enumerate(test):
                yield from _field_mistakes(each, shape, (*where, key, index))
        else:
            yield from _field_mistakes(test, shape, (*where, key))


def _path_mistakes(path: str, expected: Any, shape: Shape, where: Where) -> Iterator[Mistake]:
    """Follow one dotted path into a shape, and yield the part that is unknown or the mistakes at its end."""
    for part in path.split("."):
        inner = shape.inside(part)
        if shape.arms and not inner.arms:
            yield from _unknown("field", part, shape.fields(), where)
        shape = inner
    yield from _field_mistakes(expected, shape, where)


def _unknown(noun: str, name: str, known: Collection[str], where: Where) -> Iterator[Mistake]:
    """Yield a mistake if the name is not a known one."""
    if name not in known:
        yield Mistake(where, f"there is no {noun} {name!r}.", suggest(name, known))
