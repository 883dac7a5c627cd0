"""The tables and tools of an environment, and the check that a task names no others."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from mcpyard.check_mistakes import row_rules
from mcpyard.checks import CallCheck
from mcpyard.conversation_mistakes import placed
from mcpyard.errors import Mistake, Where, suggest
from mcpyard.matchers import Matcher, matchers_in
from mcpyard.script import Step
from mcpyard.shapes import Shape
from mcpyard.task_keys import TaskKeys
from mcpyard.transcript import MESSAGE_LISTING, MESSAGE_TOOL, WAIT_LISTING, WAIT_TOOL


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
    hidden_tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The tools that only users and events can call."""

    @cached_property
    def has_header_arguments(self) -> bool:
        """Whether a tool may want an argument in an HTTP header too. A client must list the tools to know."""
        return "x-mcp-header" in str(self.tools)

    def task_mistakes(self, task: TaskKeys) -> Iterator[Mistake]:
        """Yield each table, column, tool and argument that the task names and the environment lacks."""
        for_agent = self.with_conversation_tools(task)
        yield from for_agent._check_mistakes(task)
        for index, evidence in enumerate(task.evidence):
            for tool in evidence.later_tools:
                yield from _unknown("tool", tool, self.tools, ("evidence", index, "before"))
        for index, tool in enumerate(task.tools or ()):
            yield from _unknown("tool", tool, self.tools, ("tools", index))
        for index, fault in enumerate(task.faults):
            if fault.tool is not None:
                yield from _unknown("tool", fault.tool, self.tools, ("faults", index, "tool"))

        for number, (where, steps, _) in enumerate(task.solution_parts):
            yield from placed(where, for_agent.call_mistakes(steps, "solution"))
            allowed = task.tools_in_turn(number, self.tools)
            for index, step in enumerate(steps):
                place = (*where, "solution", index, "tool")
                if step.tool in self.tools and step.tool in task.user_tools:
                    yield Mistake(place, f"{step.tool!r} is the user's tool.", "Call it in a [[user.rule]].")
                elif step.tool in self.tools and step.tool not in allowed:
                    yield Mistake(place, f"{step.tool!r} is not in `tools`.", "Add it there.")
        if task.is_conversation:
            yield from self._conversation_mistakes(task)

    def with_conversation_tools(self, task: TaskKeys) -> "Catalog":
        """Return the catalog with the tools that a task's conversation gives to the agent's scripts."""
        added = {}
        if task.has_user:
            added[MESSAGE_TOOL] = MESSAGE_LISTING
        if task.wait:
            added[WAIT_TOOL] = WAIT_LISTING
        return replace(self, tools=self.tools | added) if added else self

    def call_mistakes(self, steps: Sequence[Step], key: str) -> Iterator[Mistake]:
        """Yield each unknown tool and argument in a script's steps, which are under `key` in their file."""
        for index, step in enumerate(steps):
            yield from _unknown("tool", step.tool, self.tools, (key, index, "tool"))
            schema = self._input_schema(step.tool)
            if schema.get("additionalProperties") is False and "$literal" not in step.arguments:
                for name in step.arguments:
                    where = (key, index, "arguments", name)
                    yield from _unknown("argument", name, schema.get("properties", {}), where)

    def _check_mistakes(self, task: TaskKeys) -> Iterator[Mistake]:
        """Yield each unknown name in the checks on rows and calls, of a task or of one turn."""
        yield from self._row_mistakes(task)
        for index, check in enumerate(task.calls):
            yield from self._call_check_mistakes(check, ("calls", index))

    def _conversation_mistakes(self, task: TaskKeys) -> Iterator[Mistake]:
        """Yield each unknown name in the turns, the user and the events."""
        for_agent = self.with_conversation_tools(task)
        for_others = replace(self, tools=self.tools | self.hidden_tools)
        for name, is_added in ((MESSAGE_TOOL, task.has_user), (WAIT_TOOL, task.wait)):
            if is_added and name in for_others.tools:
                what = f"its tool {name!r} has the name of one that this conversation adds."
                yield Mistake(("environment",), what, "Rename it.")

        for (where, turn), rules in zip(task.turns, task.turn_rules, strict=True):
            yield from placed(where, for_agent._check_mistakes(rules))
            for index, tool in enumerate(turn.tools or ()):
                yield from _unknown("tool", tool, self.tools, (*where, "tools", index))
        for index, tool in enumerate(task.user_tools):
            yield from _unknown("tool", tool, for_others.tools, ("user", "tools", index))
        for where, trigger in task.triggers:
            yield from placed(where, for_others.call_mistakes(trigger.do, "do"))
            if trigger.after is not None:
                yield from for_agent._call_check_mistakes(trigger.after, (*where, "after"))

    def _input_schema(self, tool: str) -> dict[str, Any]:
        schema: dict[str, Any] = self.tools.get(tool, {}).get("inputSchema", {})
        return schema

    def _row_mistakes(self, task: TaskKeys) -> Iterator[Mistake]:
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
        if (
            self.tools.get(MESSAGE_TOOL) is MESSAGE_LISTING
            and MESSAGE_TOOL in check.tools + check.later_tools
        ):
            yield Mistake(
                where, "a message is no call, so no check on calls sees it.", "Use turns, or [[said]]."
            )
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
