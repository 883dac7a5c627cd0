"""Find holes that no mutant can show, because the tool accepted no other value for an argument."""

from collections.abc import Collection, Iterator

from mcpyard.authoring.advice import Adviser
from mcpyard.authoring.equivalence import ComparableState
from mcpyard.authoring.holes import Hole
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.calls import Call
from mcpyard.changes import canonical


def unpinned_columns(
    solution: PlayedSolution,
    state: ComparableState,
    adviser: Adviser,
    writes: list[int],
    effective_groups: Collection[str],
) -> list[Hole]:
    """Return a hole for each new row's column that copies such an argument, and that no rule names.

    `writes` were mutated, and `effective_groups` names the groups in which a mutant ended in another state.
    """
    holes: dict[str, Hole] = {}
    for index in writes:
        call = solution.calls[index]
        unvaried_texts = []
        for name, value in call.arguments.items():
            if isinstance(value, str) and f"argument:{index + 1}.{name}" not in effective_groups:
                unvaried_texts.append(value)

        for table, column, rule in _free_columns(solution, state, adviser, call, unvaried_texts):
            name = f"unpinned:{table}.{column}"
            what = f"{solution.describe_step(index)} sets {column}, and no expectation pins it."
            holes[name] = adviser.loose_rule_hole(name, what, rule)
    return list(holes.values())


def _free_columns(
    solution: PlayedSolution, state: ComparableState, adviser: Adviser, call: Call, texts: list[str]
) -> Iterator[tuple[str, str, int]]:
    """Yield the table, column and rule of each cell that a call filled with one of the texts, unchecked."""
    rules = [*adviser.row_rules.expect, *adviser.row_rules.allow]
    written = {canonical([change.table, change.key]) for change in call.changes}

    for index, (change, rule) in enumerate(zip(state.changes, adviser.rules, strict=True)):
        if rule is None or change.kind != "added" or canonical([change.table, change.key]) not in written:
            continue
        for column, value in (change.after or {}).items():
            is_pinned = column in rules[rule].row
            if value in texts and not is_pinned and not state.is_generated_id(index, column):
                yield change.table, column, rule
