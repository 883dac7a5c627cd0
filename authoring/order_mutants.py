"""Mutants that do the solution's work in another order: its writes, or the parts of one argument."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise, permutations
from random import Random
from typing import Any, TypeVar

from mcpyard.authoring.argument_mutants import replaced, varied_places, with_arguments
from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.errors import Where, format_path
from mcpyard.grader.wording import show_value
from mcpyard.script import Script, reference_mistakes

SHORT_LIST = 3
"""Up to this many items are tried in every order."""
SHUFFLES = 3
"""A sum of floats can be the same forwards and backwards, and yet differ in a third order."""

T = TypeVar("T")


def order_mutants(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield the groups that swap two neighbouring writes, and one that reverses or shuffles them all.

    No write moves across a message, a wait or an event.
    """
    mixed: list[Iterator[Mutant]] = []
    for blocks in _stretches(solution):
        for position, (earlier, later) in enumerate(pairwise(blocks)):
            write = later[-1]
            order = [*blocks[:position], later, earlier, *blocks[position + 2 :]]
            description = (
                f"making {solution.describe_step(write)} before {solution.describe_step(earlier[-1])}"
            )
            yield _group(solution, f"reorder:{write + 1}", write, _if_playable(solution, description, order))

        if len(blocks) > 2:
            reverse, *shuffles = _other_orders(blocks)
            mixed.append(_if_playable(solution, "making the writes in reverse", reverse))
            for order in shuffles:
                mixed.append(_if_playable(solution, "making the writes in a shuffled order", order))

    if mixed:
        yield MutantGroup("reorder:all", Requirement.PASSES_IF_STATE_IS_SAME, chain(*mixed), ("solution", 0))


def argument_order_mutants(solution: PlayedSolution, index: int) -> Iterator[MutantGroup]:
    """Yield a group for each list and each JSON object in a write, and for each set of parallel lists."""
    lists_by_shape: dict[tuple[Where, int], dict[Where, Any]] = defaultdict(dict)
    for place, value, _ in varied_places(solution, index):
        if isinstance(value, list) and len(value) > 1:
            lists_by_shape[place[:-1], len(value)][place] = value
        elif (other := _with_keys_reversed(value)) is not None:
            mutant = _with_values(solution, index, {place: other})
            yield _group(solution, f"reorder:{index + 1}.{format_path(place)}", index, mutant)

    # Lists of one length in one object may be parallel. Reordering only one of them then asks for other work.
    for lists in lists_by_shape.values():
        are_parallel = len(lists) > 1
        for place, value in lists.items():
            name = f"reorder:{index + 1}.{format_path(place)}"
            mutants = _with_lists_reordered(solution, index, {place: value})
            yield _group(solution, name, index, mutants, may_change_work=are_parallel)
        if are_parallel:
            name = f"reorder:{index + 1}.{'+'.join(map(format_path, lists))}"
            yield _group(solution, name, index, _with_lists_reordered(solution, index, lists))


def _stretches(solution: PlayedSolution) -> Iterator[list[range]]:
    """Yield the blocks between each two pauses. A block is a write with the reads that lead up to it."""
    blocks = []
    start = 0
    for index, call in enumerate(solution.calls):
        if call.changes:
            blocks.append(range(start, index + 1))
            start = index + 1
        if solution.is_pause(index):
            yield blocks
            blocks = []
            start = index + 1
    yield blocks


def _group(
    solution: PlayedSolution,
    name: str,
    index: int,
    mutants: Iterator[Mutant],
    *,
    may_change_work: bool = False,
) -> MutantGroup:
    requirement = Requirement.PASSES_IF_STATE_IS_SAME
    where = solution.place(index)
    return MutantGroup(name, requirement, mutants, where, write=index, may_change_work=may_change_work)


def _other_orders(items: list[T]) -> list[list[T]]:
    """Return the reverse of a list, and then a few shuffles. Lists of one length get the same orders."""
    if len(items) <= SHORT_LIST:
        _, *others = permutations(items)
        return [list(order) for order in reversed(others)]

    random = Random(0)
    return [items[::-1], *(random.sample(items, len(items)) for _ in range(SHUFFLES))]


def _if_playable(solution: PlayedSolution, description: str, blocks: list[range]) -> Iterator[Mutant]:
    """Yield the mutant for one order, unless a step would use a result that it doesn't have yet."""
    indexes = list(chain.from_iterable(blocks))
    steps = list(solution.steps)
    steps[min(indexes) : max(indexes) + 1] = [solution.steps[index] for index in indexes]
    if not any(reference_mistakes(Script.model_construct(calls=steps, reply=None))):
        yield Mutant(description, steps)


def _with_lists_reordered(solution: PlayedSolution, index: int, lists: dict[Where, Any]) -> Iterator[Mutant]:
    """Yield the mutants that put all of these lists of one write in the same new order."""
    for reordered in zip(*map(_other_orders, lists.values()), strict=True):
        yield from _with_values(solution, index, dict(zip(lists, reordered, strict=True)))


def _with_values(solution: PlayedSolution, index: int, values: dict[Where, Any]) -> Iterator[Mutant]:
    """Yield the mutant that has these values at these places in one write's arguments."""
    arguments = solution.calls[index].arguments
    shown = []
    for place, value in values.items():
        arguments = replaced(arguments, place, value)
        shown.append(f"{format_path(place)} = {show_value(value)}")
    yield with_arguments(solution, index, arguments, " and ".join(shown))


def _with_keys_reversed(value: Any) -> Any:
    """Return an object, or the JSON text of one, with its keys in reverse. Return None for anything else."""
    if isinstance(value, dict) and len(value) > 1:
        return dict(reversed(value.items()))
    if not isinstance(value, str) or not value.lstrip().startswith("{"):
        return None

    try:
        reordered = _with_keys_reversed(json.loads(value))
    except (ValueError, RecursionError):
        return None
    if reordered is None:
        return None
    return json.dumps(reordered, ensure_ascii=False)
