"""Mutants that make the solution's writes in another order."""

from collections.abc import Iterator
from itertools import chain, pairwise

from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.script import Script, Step, reference_mistakes


def order_mutants(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield the mutants that swap two neighbouring writes, and one that reverses them all."""
    # A write moves together with the reads that lead up to it.
    bounds = [0, *(index + 1 for index in solution.writes)]
    blocks = [solution.steps[start:end] for start, end in pairwise(bounds)]
    final_reads = solution.steps[bounds[-1] :]

    for position, (earlier, later) in enumerate(pairwise(solution.writes)):
        swapped = [*blocks[:position], blocks[position + 1], blocks[position], *blocks[position + 2 :]]
        description = f"making {solution.describe_step(later)} before {solution.describe_step(earlier)}"
        yield from _if_playable(f"reorder:{later + 1}", later, description, [*swapped, final_reads])

    if len(blocks) > 2:
        description = "making the writes in reverse"
        yield from _if_playable("reorder:all", 0, description, [*reversed(blocks), final_reads])


def _if_playable(name: str, index: int, description: str, blocks: list[list[Step]]) -> Iterator[MutantGroup]:
    """Yield the group for one order, unless a step would use a result that it doesn't have yet."""
    steps = list(chain.from_iterable(blocks))
    if not any(reference_mistakes(Script(calls=steps))):
        mutants = [Mutant(description, steps)]
        yield MutantGroup(name, Requirement.PASSES_IF_STATE_IS_SAME, mutants, ("solution", index))
