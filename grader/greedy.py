"""Pair every parent with a row in one pass, with no backtracking. The result is a guess, and is checked."""

from collections import defaultdict
from typing import Any

from mcpyard.grader.candidates import Candidates
from mcpyard.grader.sharing import RowMatching


def pair_greedily(
    candidates: Candidates, bound: RowMatching | None = None, *, despite_conflicts: bool = False
) -> bool:
    """Decide every parent as the upper bound's flow suggests. Return False at a contradiction.

    A flow costs much more than a pairing, so each flow is followed for as long as it still applies.
    """
    _narrow(candidates, despite_conflicts)
    while undecided := candidates.undecided():
        if bound is None:
            bound = candidates.upper_bound()
        suggested = {taker: change for change, taker in enumerate(bound.takers)}
        when_suggested = list(candidates.of_rule)

        for parent in _safest_to_pair(candidates, undecided, suggested):
            is_outdated = candidates.of_rule[parent] != when_suggested[parent]
            if not is_outdated and not _pair(candidates, parent, suggested.get(parent), despite_conflicts):
                return False
        bound = None
    return True


def _safest_to_pair(candidates: Candidates, undecided: list[int], suggested: dict[Any, int]) -> list[int]:
    """Return the parents to decide in this round, so that no later decision is likely to contradict them.

    A rule waits for its own parents. Rows that others depend on go before rows that any rule could take.
    """
    index = candidates.index
    by_turn = defaultdict(list)
    for rule in undecided:
        must_wait = any(link.parent not in candidates.paired for link in index.links_up[rule])
        row = suggested.get(rule)
        has_dependents = any(row in index.rows_with_dependents[each] for each in index.links_down[rule])
        by_turn[must_wait, not has_dependents].append(rule)
    return by_turn[min(by_turn)]


def _pair(candidates: Candidates, first: int, row: int | None, despite_conflicts: bool) -> bool:
    """Pair a parent with a row, and then each descendant that has one row left and no sibling to rival it."""
    pairs = [(first, row)]
    while pairs:
        parent, row = pairs.pop()
        is_taken = row is not None and not candidates.is_free(row)
        if is_taken or not candidates.is_undecided(parent):
            continue

        candidates.pair(parent, row)
        if not _narrow(candidates, despite_conflicts):
            return False

        for children in candidates.index.links_down[parent].values():
            rows = candidates.of_rule[children[0]]
            if len(children) == 1 and len(rows) == 1:
                pairs.append((children[0], min(rows)))
    return True


def _narrow(candidates: Candidates, despite_conflicts: bool) -> bool:
    while not candidates.narrow():
        if not despite_conflicts:
            return False
    return True
