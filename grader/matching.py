"""Find the matching of an episode's changes to a task's row rules that is best for the agent.

Without refs that is a maximum flow. With refs, each named expectation must first be paired with a row.
`Candidates` settles most pairs from the rows' children, and a branch-and-bound search settles the rest.
The search for the score is exact, or else it raises `SearchTooLong`.
"""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from itertools import count

from mcpyard.changes import Change
from mcpyard.grader.candidates import Candidates
from mcpyard.grader.greedy import pair_greedily
from mcpyard.grader.row_index import RowIndex
from mcpyard.grader.searching import SearchTooLong, WorkLimit
from mcpyard.grader.sharing import Merit, RowMatching, is_undisputed, share_out, share_out_undisputed
from mcpyard.grader.symmetry import interchangeable
from mcpyard.task_keys import TaskKeys

MAX_STEPS = 50_000_000
"""The limit on the search for the score, so that an agent can't stall the grader."""
GUESS_STEPS = 5_000_000
REFINING_STEPS = 500_000
"""The limits on the two searches for the best way to explain a score of 0. The score is known by then."""


def read_changes(task: TaskKeys, changes: Sequence[Change]) -> RowMatching:
    """Return the matching that gives the best score. If all give 0, return one that shows what is wrong."""
    index = RowIndex(task, changes)
    if not index.parents and is_undisputed(index):
        return share_out_undisputed(index)

    work = WorkLimit(MAX_STEPS)
    if not index.parents:
        return share_out(index, index.fitting, {}, work)

    expectations = range(len(task.expect))
    matching = _best_scoring(index, expectations, work)
    if matching is None and task.partial_credit:
        required = [rule for rule in expectations if not task.expect[rule].credit]
        matching = _best_scoring(index, required, work)
    return matching or _nearest_miss(index)


def _best_scoring(index: RowIndex, required: Sequence[int], work: WorkLimit) -> RowMatching | None:
    """Return the best matching that takes every change and meets the required expectations, if any does."""
    required_weight = sum(index.weights[rule] for rule in required)
    search = _PairingSearch(index, to_beat=Merit(len(index.changes), required_weight - 1))
    search.run(Candidates(index, required, work, takes_all=True))
    return search.best


def _nearest_miss(index: RowIndex) -> RowMatching:
    """Return a matching with few changes left over and few expectations unmet, for a score of 0."""
    try:
        guess = _guess_despite_conflicts(index)
    except SearchTooLong:
        guess = _with_no_parents(index)

    search = _PairingSearch(index, to_beat=guess.merit)
    with suppress(SearchTooLong):
        search.run(Candidates(index, [], WorkLimit(REFINING_STEPS), takes_all=False))
    return search.best or guess


def _guess_despite_conflicts(index: RowIndex) -> RowMatching:
    """Pair the parents as if the episode were right, and then give those that have no row what is left."""
    work = WorkLimit(GUESS_STEPS)
    hopeful = Candidates(index, range(len(index.weights)), work, takes_all=True)
    pair_greedily(hopeful, despite_conflicts=True)

    actual = Candidates(index, [], work, takes_all=False)
    for parent, change in hopeful.paired.items():
        if change is not None:
            actual.pair(parent, change)
    pair_greedily(actual, despite_conflicts=True)
    return actual.upper_bound()


def _with_no_parents(index: RowIndex) -> RowMatching:
    """Return the matching in which no parent takes a row."""
    candidates = Candidates(index, [], WorkLimit(MAX_STEPS), takes_all=False)
    for parent in index.parents.values():
        candidates.pair(parent, None)
    candidates.narrow()
    return candidates.upper_bound()


class _PairingSearch:
    """A best-first branch and bound. Each branch either pairs a parent with a row, or rules that pair out."""

    def __init__(self, index: RowIndex, to_beat: Merit) -> None:
        self.best: RowMatching | None = None
        self._index = index
        self._to_beat = to_beat
        self._branches: list[tuple[int, int, int, Candidates, RowMatching]] = []
        self._order = count()

    def run(self, start: Candidates) -> None:
        """Search until no branch can beat the best matching found."""
        self._add_branch(start)
        while self._branches:
            *_, candidates, bound = heapq.heappop(self._branches)
            if bound.merit <= self._to_beat:
                return

            # A greedy pairing nearly always reaches the bound, which ends the search at its first branch.
            greedy = candidates.branch()
            if pair_greedily(greedy, bound):
                self._add_branch(greedy)
            if bound.merit > self._to_beat:
                self._split(candidates, bound)

    def _split(self, candidates: Candidates, bound: RowMatching) -> None:
        """Branch on the parent that has the fewest candidates."""
        parent = min(candidates.undecided(), key=lambda rule: len(candidates.of_rule[rule]))
        change = min(candidates.of_rule[parent])
        if parent in bound.takers:
            change = bound.takers.index(parent)

        without = candidates.branch()
        for twin in interchangeable(candidates, parent):
            without.exclude(twin, change)
        self._add_branch(without)

        if candidates.is_free(change):
            candidates.pair(parent, change)
            self._add_branch(candidates)

    def _add_branch(self, candidates: Candidates) -> None:
        """Keep a branch that may beat the best matching. One with every parent decided becomes the best."""
        if not candidates.narrow():
            return
        bound = candidates.upper_bound()
        if bound.merit <= self._to_beat:
            return

        if candidates.undecided():
            taken, weight = bound.merit
            # Of equal bounds the newest comes first, so that the search goes deep.
            heapq.heappush(self._branches, (-taken, -weight, -next(self._order), candidates, bound))
        else:
            self.best = bound
            self._to_beat = bound.merit
