"""Find primary keys that come from a tool's argument, so that they aren't treated as generated ids."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from mcpyard.authoring.argument_mutants import argument_mutants
from mcpyard.authoring.argument_values import ArgumentValues
from mcpyard.authoring.equivalence import ComparableState
from mcpyard.authoring.mutant_player import MutantPlayer
from mcpyard.authoring.mutants import MutantGroup
from mcpyard.authoring.sampling import sample_writes
from mcpyard.authoring.solution import PlayedSolution

MUTANTS_PER_ARGUMENT = 3


async def solution_state(player: MutantPlayer, solution: PlayedSolution) -> ComparableState:
    """Return the solution's final state, whose facts name the tables with keys that the agent chooses."""
    chosen = await _tables_with_chosen_keys(player, solution)
    facts = replace(solution.facts, tables_with_chosen_keys=chosen)
    return ComparableState(facts, solution.steps, solution.result)


async def _tables_with_chosen_keys(player: MutantPlayer, solution: PlayedSolution) -> frozenset[str]:
    """Return the tables in which another argument changes a new row's key, and nothing else."""
    original = ComparableState(solution.facts, solution.steps, solution.result)
    original_keys = original.generated_keys()
    if not original_keys:
        return frozenset()

    fingerprint = original.fingerprint()
    chosen = set()
    for group in _wrong_argument_groups(solution):
        for mutant in islice(group.mutants, MUTANTS_PER_ARGUMENT):
            result = await player.play_if_guess_works(mutant)
            if result is None:
                continue

            state = ComparableState(solution.facts, mutant.steps, result)
            if state.fingerprint() == fingerprint:
                for table, keys in state.generated_keys().items():
                    if keys != original_keys.get(table):
                        chosen.add(table)

            has_as_many_changes = len(state.changes) == len(original.changes)
            if has_as_many_changes and state.generated_count == original.generated_count:
                break  # This mutant was a fair comparison, so the argument needs no other.
    return frozenset(chosen)


def _wrong_argument_groups(solution: PlayedSolution) -> Iterator[MutantGroup]:
    values = ArgumentValues(solution)
    for index in sample_writes(solution):
        yield from argument_mutants(solution, index, values)
