"""Share the changes out in the way that is best for the agent, once it is known which rule each may go to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from mcpyard.grader.assignment import Fits, Flow
from mcpyard.grader.row_index import ChangeSet, RowIndex, referred_row
from mcpyard.grader.rows import fits
from mcpyard.grader.searching import WorkLimit, connected_parts
from mcpyard.grader.values import Named


class Merit(NamedTuple):
    """How good a matching is for the agent. The greater is the better."""

    changes_taken: int
    weight_met: int


@dataclass(frozen=True)
class RowMatching:
    """One way to share an episode's changes out among a task's expectations and allowances."""

    takers: list[int | None]
    """For each change, the rule that takes it. Allowances are numbered after expectations."""
    fits: list[Fits]
    named: Named
    merit: Merit


def share_out(
    index: RowIndex, candidates: Sequence[ChangeSet], paired: Mapping[int, int | None], work: WorkLimit
) -> RowMatching:
    """Return the best matching in which each rule takes only its candidates.

    `paired` gives the change of each parent that has been decided. While a parent is undecided, its children
    need not agree on its row, so the merit is only an upper bound.
    """
    named = _named_rows(index, paired)
    if named:
        candidates = _passing_unlinked_refs(index, candidates, named, work)

    change_fits = _fits_of_changes(candidates, len(index.changes))
    for parent, change in paired.items():
        if change is not None:
            change_fits[change] = (parent,) if change in candidates[parent] else ()

    flow = _fullest_flow(index, change_fits, first=[])
    if _unmet_rivals(index, flow):
        flow = _fullest_flow(index, change_fits, first=_weightiest_set(index, change_fits, flow, work))
    return RowMatching(flow.takers(), change_fits, named, _merit(index, flow.taken))


def is_undisputed(index: RowIndex) -> bool:
    """Return whether no change fits two rules, which is so in most episodes."""
    seen: set[int] = set()
    for changes in index.fitting:
        if not seen.isdisjoint(changes):
            return False
        seen |= changes
    return True


def share_out_undisputed(index: RowIndex) -> RowMatching:
    """Return what `share_out` would if there is no ref and no dispute: each rule takes its first changes."""
    takers: list[int | None] = [None] * len(index.changes)
    change_fits: list[Fits] = [()] * len(index.changes)
    taken = [0] * len(index.rules)
    for rule, changes in enumerate(index.fitting):
        for change in sorted(changes):
            change_fits[change] = (rule,)
            if taken[rule] < index.most[rule]:
                takers[change] = rule
                taken[rule] += 1
    return RowMatching(takers, change_fits, {}, _merit(index, taken))


def _merit(index: RowIndex, taken: list[int]) -> Merit:
    """Return the merit of a matching in which each rule has taken so many changes."""
    weight_met = 0
    for rule, weight in enumerate(index.weights):
        if taken[rule] >= index.least[rule]:
            weight_met += weight
    return Merit(sum(taken), weight_met)


def _named_rows(index: RowIndex, paired: Mapping[int, int | None]) -> Named:
    named = {}
    for parent, change in paired.items():
        name = str(index.task.expect[parent].name)
        named[name] = None if change is None else referred_row(index.changes[change])
    return named


def _passing_unlinked_refs(
    index: RowIndex, candidates: Sequence[ChangeSet], named: Named, work: WorkLimit
) -> list[ChangeSet]:
    """Return the candidates without those that fail a ref which is no link, such as one inside `not`."""
    passing = list(candidates)
    for number in index.with_unlinked_refs:
        rule = index.rules[number]
        if any(name in named for name in rule.refers_to):
            work.spend(20 * len(passing[number]))
            passing[number] = frozenset(
                change for change in passing[number] if fits(rule, index.changes[change], named)
            )
    return passing


def _fits_of_changes(candidates: Sequence[ChangeSet], change_count: int) -> list[Fits]:
    """Return the rules that each change is a candidate for. Alike rules and alike changes are done once."""
    rules_by_set = defaultdict(list)
    for rule, changes in enumerate(candidates):
        rules_by_set[changes].append(rule)
    rule_groups = list(rules_by_set.values())

    groups_of_change: list[list[int]] = [[] for _ in range(change_count)]
    for group, changes in enumerate(rules_by_set):
        for change in changes:
            groups_of_change[change].append(group)

    keys = list(map(tuple, groups_of_change))
    fits_by_key = {}
    for key in set(keys):
        fits_by_key[key] = tuple(chain.from_iterable(rule_groups[group] for group in key))
    return [fits_by_key[key] for key in keys]


def _fullest_flow(index: RowIndex, change_fits: list[Fits], first: list[int]) -> Flow:
    """Meet the `first` expectations, then the others as far as can be, and then use up what is left."""
    flow = Flow(change_fits, len(index.rules))
    for rule in [*first, *range(len(index.weights))]:
        flow.fill(rule, index.least[rule])
    for rule, most in enumerate(index.most):
        flow.fill(rule, most)
    return flow


def _unmet_rivals(index: RowIndex, flow: Flow) -> bool:
    """Return whether an expectation is unmet only because others have taken changes that fit it."""
    return any(flow.taken[rule] < least <= flow.offered(rule) for rule, least in enumerate(index.least))


def _weightiest_set(index: RowIndex, change_fits: list[Fits], fullest: Flow, work: WorkLimit) -> list[int]:
    """Return the set of expectations with the most weight that can all be met together."""
    flow = Flow(change_fits, len(index.rules))
    rivals = [rule for rule in range(len(index.weights)) if flow.offered(rule) >= index.least[rule]]
    rivals.sort(key=index.weights.__getitem__, reverse=True)

    # Without partial credit, or with a change left over, the score is 0 whichever set is met.
    decides_score = index.task.partial_credit and sum(fullest.taken) == len(index.changes)
    best = []
    for part in connected_parts(rivals, flow.groups):
        # Taking the heaviest first is exact when each wants one row.
        if decides_score and any(index.least[rule] > 1 for rule in part):
            best += _search_sets(index, flow, part, work)
        else:
            best += [rule for rule in part if _try_to_meet(index, flow, rule)]
    return best


def _try_to_meet(index: RowIndex, flow: Flow, rule: int) -> bool:
    """Give an expectation all the changes that it needs, or else none."""
    if flow.fill(rule, index.least[rule]):
        return True
    flow.release(rule)
    return False


def _search_sets(index: RowIndex, flow: Flow, rivals: list[int], work: WorkLimit) -> list[int]:
    """Return the weightiest set of the rivals that can be met, by branch and bound.

    Of rivals that need the same changes, the heavier are always the better. So the search only has to
    decide how many of each such kind to meet.
    """
    by_need = defaultdict(list)
    for rule in rivals:
        by_need[index.least[rule], flow.options(rule)].append(rule)
    kinds = list(by_need.values())
    weight_of = index.weights.__getitem__

    best: list[int] = []
    met: list[list[int]] = []
    """For each kind that has been decided, the rivals that are met."""
    while True:
        work.spend(10 * len(rivals))
        reachable = list(chain(*met, *kinds[len(met) :]))
        if sum(map(weight_of, reachable)) > sum(map(weight_of, best)):
            if len(met) < len(kinds):
                met.append([rule for rule in kinds[len(met)] if _try_to_meet(index, flow, rule)])
                continue
            best = reachable

        # Backtrack: give up the lightest rival of the last kind that has any.
        while met and not met[-1]:
            met.pop()
        if not met:
            return best
        flow.release(met[-1].pop())
