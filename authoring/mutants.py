"""Runs that are nearly the solution: the mistakes that agents make, and the liberties that they take."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any

from mcpyard.authoring.argument_values import Guesses, inner_schema
from mcpyard.calls import Call
from mcpyard.catalog import Catalog
from mcpyard.errors import Where, format_path
from mcpyard.grader.wording import show_value
from mcpyard.results import Result
from mcpyard.script import Script, Step, reference_mistakes
from mcpyard.shapes import Schema
from mcpyard.task import Task

MAX_PLACES = 30
"""In one call's arguments."""


@dataclass(frozen=True)
class Family:
    """Mutants of one kind in one place. Each is a description and its steps."""

    name: str
    mutants: Iterable[tuple[str, list[Step]]]
    step: int | None = None
    """The solution's step that it is about."""
    must_work: int | None = None
    """A guess counts only if this step of it succeeds."""
    reorders: bool = False
    aimed: int = 0
    """How many of the first mutants are played however many have failed already."""


def first_calls(steps: list[Step], calls: list[Call]) -> list[Call]:
    """Each step's call, without those that only fetched a further page."""
    found: list[Call] = []
    for call in calls:
        step = steps[len(found)] if len(found) < len(steps) else None
        if step and ("cursor" not in call.arguments or step.arguments.keys() & {"cursor", "$literal"}):
            found.append(call)
    return found


def literal(tool: str, arguments: Any) -> Step:
    return Step.model_construct(tool=tool, arguments={"$literal": arguments}, may_fail=True, all_pages=False)


class Mutator:
    def __init__(self, task: Task, catalog: Catalog, solution: Result, guesses: Guesses, tries: int) -> None:
        self._guesses, self._tries = guesses, tries
        self._steps = [step.model_copy(update={"may_fail": True}) for step in task.solution or ()]
        self._calls = first_calls(self._steps, solution.calls)
        self._writers = {
            name: tool.get("inputSchema", {})
            for name, tool in catalog.tools.items()
            if not (tool.get("annotations") or {}).get("readOnlyHint")
            and (task.tools is None or name in task.tools)
        }
        self._writes = [index for index, call in enumerate(self._calls) if call.changes]

    def families(self) -> Iterator[Family]:
        steps = self._steps
        for at in self._writes:
            called, before, after = self._called(at), steps[:at], steps[at + 1 :]
            yield Family(f"drop:{at + 1}", [(f"leaving out {called}", before + after)], at)
            yield Family(f"repeat:{at + 1}", [(f"making {called} twice", steps[: at + 1] + steps[at:])], at)
            if at != self._writes[-1]:
                yield Family(f"stop:{at + 1}", [(f"stopping after {called}", steps[: at + 1])], at)
            yield from self._arguments(at)
        for name, schema in self._writers.items():
            aimed = list(islice(self._guesses.aimed(schema), self._tries // 2))
            extras = self._extras(name, chain(aimed, self._guesses.for_tool(schema)))
            yield Family(f"extra:{name}", extras, must_work=len(steps), aimed=len(aimed))
        yield from self._reorderings()

    def _arguments(self, at: int) -> Iterator[Family]:
        call = self._calls[at]
        root, guesses = self._writers.get(call.tool, {}), self._guesses
        for where, value, schema in list(_places(call.arguments, (), root, root))[1 : MAX_PLACES + 1]:
            name = next(part for part in reversed(where) if isinstance(part, str))
            others = guesses.instead_of(value, name, schema, root)
            yield Family(f"argument:{at + 1}.{format_path(where)}", self._with(at, where, others), at, at)
            if isinstance(value, list) and len(value) > 1:
                yield Family(
                    f"reorder:{at + 1}.{format_path(where)}",
                    self._with(at, where, [value[::-1]]),
                    at,
                    at,
                    True,
                )
        for name, schema in root.get("properties", {}).items():
            if name not in call.arguments:
                values = [guesses.value_for(name, schema, root) for _ in range(3)]
                more = guesses.instead_of(values[0], name, schema, root)
                yield Family(
                    f"argument:{at + 1}.{name}", self._with(at, (name,), chain(values, more)), at, at
                )

    def _with(self, at: int, where: Where, values: Iterable[Any]) -> Iterator[tuple[str, list[Step]]]:
        for value in values:
            arguments = {"$literal": _replaced(self._calls[at].arguments, where, value)}
            step = self._steps[at].model_copy(update={"arguments": arguments})
            what = f"{self._called(at)} with {format_path(where)} = {show_value(value)}"
            yield what, [*self._steps[:at], step, *self._steps[at + 1 :]]

    def _extras(self, tool: str, guesses: Iterable[Any]) -> Iterator[tuple[str, list[Step]]]:
        for arguments in guesses:
            what = f"going on to call {tool} {json.dumps(arguments, ensure_ascii=False):.200}"
            yield what, [*self._steps, literal(tool, arguments)]

    def _reorderings(self) -> Iterator[Family]:
        """A write moves together with the reads that lead up to it."""
        ends = [0, *(at + 1 for at in self._writes)]
        blocks = [self._steps[start:end] for start, end in pairwise(ends)]
        orders = []
        for n, (earlier, at) in enumerate(pairwise(self._writes)):
            swapped = [*blocks[:n], blocks[n + 1], blocks[n], *blocks[n + 2 :]]
            what = f"making {self._called(at)} before {self._called(earlier)}"
            orders.append((f"reorder:{at + 1}", what, at, swapped))
        if len(blocks) > 2:
            orders.append(("reorder:all", "making the writes in reverse", 0, blocks[::-1]))
        for name, what, at, order in orders:
            steps = [*chain(*order), *self._steps[ends[-1] :]]
            if not any(reference_mistakes(Script(calls=steps))):
                yield Family(name, [(what, steps)], at, reorders=True)

    def _called(self, at: int) -> str:
        return f"call {at + 1} ({self._steps[at].tool})"


def _places(value: Any, where: Where, schema: Schema, root: Schema) -> Iterator[tuple[Where, Any, Schema]]:
    yield where, value, schema
    if isinstance(value, dict | list):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(inner, (*where, part), inner_schema(schema, part, root), root)


def _replaced(whole: Any, where: Where, value: Any) -> Any:
    copy = whole.copy()
    copy[where[0]] = _replaced(whole[where[0]], where[1:], value) if where[1:] else value
    return copy
