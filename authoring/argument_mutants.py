"""Mutants that change one argument of one write."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from mcpyard.authoring.argument_values import ArgumentValues, inner_schema
from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.errors import Where, format_path
from mcpyard.grader.wording import show_value
from mcpyard.shapes import Schema

MAX_PLACES = 30
"""How many values in one call's arguments are varied, nested ones included."""


def argument_mutants(solution: PlayedSolution, index: int, values: ArgumentValues) -> Iterator[MutantGroup]:
    """Yield a group for each argument that a write gives or omits."""
    call = solution.calls[index]
    root = solution.writing_tools.get(call.tool, {})

    def wrong_values(place: Where, others: Iterable[Any]) -> MutantGroup:
        return MutantGroup(
            f"argument:{index + 1}.{format_path(place)}",
            Requirement.FAILS_IF_STATE_DIFFERS,
            _with_each_value(solution, index, place, others),
            solution.place(index),
            write=index,
            is_exhaustive=values.has_lookalike_rows,
        )

    for place, value, schema in varied_places(solution, index):
        name = next(part for part in reversed(place) if isinstance(part, str))
        yield wrong_values(place, values.instead_of(value, name, schema, root))

    for name, schema in root.get("properties", {}).items():
        if name not in call.arguments:
            guesses = [values.value_for(name, schema, root) for _ in range(3)]
            yield wrong_values((name,), chain(guesses, values.instead_of(guesses[0], name, schema, root)))


def varied_places(solution: PlayedSolution, index: int) -> list[tuple[Where, Any, Schema]]:
    """Return the place, value and schema of a write's arguments, and of the first values inside them."""
    call = solution.calls[index]
    root = solution.writing_tools.get(call.tool, {})

    # Each argument has its own share, so that a long list doesn't hide the arguments after it.
    share = max(MAX_PLACES // max(len(call.arguments), 1), 1)
    everything = list(islice(_nested_values(call.arguments, (), root, root), MAX_PLACES + 1))
    if len(everything) <= MAX_PLACES:
        return everything

    places: list[tuple[Where, Any, Schema]] = []
    for name, value in call.arguments.items():
        places += islice(_nested_values({name: value}, (), root, root), share)
    return places


def with_arguments(solution: PlayedSolution, index: int, arguments: Any, difference: str) -> Mutant:
    """Return the solution with other arguments in one step. `difference` says in words what is new."""
    steps = list(solution.steps)
    steps[index] = steps[index].model_copy(update={"arguments": {"$literal": arguments}})
    return Mutant(f"{solution.describe_step(index)} with {difference}", steps, guessed_step=index)


def replaced(whole: Any, place: Where, value: Any) -> Any:
    """Return a copy of an object or a list, with a new value at one place."""
    part = place[0]
    if len(place) > 1:
        value = replaced(whole[part], place[1:], value)
    copy = whole.copy()
    copy[part] = value
    return copy


def _with_each_value(
    solution: PlayedSolution, index: int, place: Where, values: Iterable[Any]
) -> Iterator[Mutant]:
    """Yield the solution with each value in turn at one place in one step's arguments."""
    for value in values:
        arguments = replaced(solution.calls[index].arguments, place, value)
        yield with_arguments(solution, index, arguments, f"{format_path(place)} = {show_value(value)}")


def _nested_values(
    outer: Any, place: Where, schema: Schema, root: Schema
) -> Iterator[tuple[Where, Any, Schema]]:
    """Yield the place, value and schema of everything inside an object or a list, depth first."""
    entries: Iterable[tuple[str | int, Any]] = ()
    if isinstance(outer, dict):
        entries = outer.items()
    elif isinstance(outer, list):
        entries = enumerate(outer)

    for part, value in entries:
        value_schema = inner_schema(schema, part, root)
        yield (*place, part), value, value_schema
        yield from _nested_values(value, (*place, part), value_schema, root)
