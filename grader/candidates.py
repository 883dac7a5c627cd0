"""Narrow down which changes each rule can take, by constraint propagation along the refs.

A child can take only a row that points to one of its parent's candidates. A parent can take only a row
whose children suit its own children. That tells alike parents apart with no search.
"""

import copy
import heapq
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

from mcpyard.grader.assignment import Fits, Flow, assign
from mcpyard.grader.row_index import ChangeSet, ColumnPath, Relation, RowIndex
from mcpyard.grader.searching import WorkLimit
from mcpyard.grader.sharing import RowMatching, share_out

_CACHE_SIZE = 512


class _ChildRule(NamedTuple):
    """What one child rule asks of the rows that point to its parent's row."""

    candidates: ChangeSet
    least: int
    most: int


class Candidates:
    """The changes that each rule may still take, in a matching that meets the `required` expectations.

    With `takes_all`, only matchings that leave no change over are considered.
    """

    def __init__(self, index: RowIndex, required: Iterable[int], work: WorkLimit, *, takes_all: bool) -> None:
        self.index = index
        self.work = work
        self.of_rule = list(index.fitting)
        self.paired: dict[int, int | None] = {}
        """The parents that are decided, each with the change that it takes, if any."""
        self._parents = frozenset(index.parents.values())
        self._paired_changes: set[int] = set()
        self._required = set(required)
        self._takes_all = takes_all
        self._has_conflict = False

        # What is left to do. The rules with the fewest candidates say the most, so they go first.
        self._changed = sorted((len(changes), rule) for rule, changes in enumerate(self.of_rule))
        self._unchecked_parents = set(self._parents)

        # Alike rules ask the same questions.
        self._joined = lru_cache(_CACHE_SIZE)(self._find_joined)
        self._suitable = lru_cache(_CACHE_SIZE)(self._find_suitable)

        if takes_all:
            self._reserve_rows_with_dependents()

    def branch(self) -> Self:
        """Return a copy to try a pairing on."""
        other = copy.copy(self)
        other.of_rule = self.of_rule.copy()
        other.paired = self.paired.copy()
        other._paired_changes = self._paired_changes.copy()
        other._required = self._required.copy()
        other._changed = self._changed.copy()
        other._unchecked_parents = self._unchecked_parents.copy()
        return other

    def is_free(self, change: int) -> bool:
        """Return whether no parent has been paired with a change."""
        return change not in self._paired_changes

    def is_required(self, rule: int) -> bool:
        return rule in self._required

    def is_undecided(self, rule: int) -> bool:
        """Return whether a rule is a parent that has not been paired yet."""
        return rule in self._parents and rule not in self.paired

    def undecided(self) -> list[int]:
        return sorted(self._parents.difference(self.paired))

    def upper_bound(self) -> RowMatching:
        """Return a matching that no pairing of the undecided parents can beat. With none left, it is real."""
        pairs = sum(map(len, set(self.of_rule)))
        self.work.spend(200 + 40 * (len(self.index.rules) + len(self.index.changes)) + pairs)
        return share_out(self.index, self.of_rule, self.paired, self.work)

    def pair(self, parent: int, change: int | None) -> None:
        """Decide which change a parent takes."""
        self.paired[parent] = change
        if change is None:
            self._set(parent, frozenset())
            return

        self._paired_changes.add(change)
        self._required.add(parent)
        self._set(parent, self.of_rule[parent] & {change})
        if self._takes_all:
            self._claim_dependents(parent, change)

    def exclude(self, parent: int, change: int) -> None:
        """Decide that a parent doesn't take a change."""
        self._set(parent, self.of_rule[parent] - {change})

    def narrow(self) -> bool:
        """Draw all conclusions from what is decided. Stop and return False at a contradiction.

        The conclusion that led to the contradiction is skipped, so calling this again carries on without it.
        """
        self._has_conflict = False
        while not self._has_conflict:
            if self._changed:
                size, rule = heapq.heappop(self._changed)
                if size == len(self.of_rule[rule]):  # Otherwise a later entry has dealt with it.
                    self._follow_links(rule)
            elif self._unchecked_parents:
                self._check_parents()
            else:
                return True
        return False

    # Following single links, which is cheap

    def _follow_links(self, rule: int) -> None:
        """Narrow the children and the parents of a rule whose candidates have changed."""
        changes = self.of_rule[rule]
        if self.is_undecided(rule) and self._pair_if_forced(rule):
            return  # Pairing has queued the rule again.

        for relation, children in self.index.links_down[rule].items():
            pointing_here = self._joined(changes, relation.in_parent, relation.in_child)
            for child in children:
                self._keep(child, pointing_here)

        for link in self.index.links_up[rule]:
            self._unchecked_parents.add(link.parent)
            if rule in self._required:
                pointed_to = self._joined(changes, link.relation.in_child, link.relation.in_parent)
                self._require(link.parent)
                self._keep_unless_conflict(link.parent, pointed_to)

    def _pair_if_forced(self, parent: int) -> bool:
        """Decide a parent that has no choice left, and return whether it had none."""
        changes = self.of_rule[parent]
        if len(changes) > 1:
            return False

        free = changes - self._paired_changes
        if free and parent not in self._required:
            return False  # It may still take none.
        self.pair(parent, min(free, default=None))
        return True

    def _find_joined(self, changes: ChangeSet, source: ColumnPath, target: ColumnPath) -> ChangeSet:
        joined = self.index.joined(changes, source, target)
        self.work.spend(len(changes) + len(joined))
        return joined

    # Comparing all the children of a parent at once, which counts them too

    def _check_parents(self) -> None:
        """Keep, for each parent whose children have changed, only the rows whose children suit them."""
        parents = sorted(self._unchecked_parents.difference(self.paired))
        self._unchecked_parents.clear()
        for parent in parents:
            for relation, children in self.index.links_down[parent].items():
                child_rules = tuple(map(self._child_rule, children))
                self._keep_unless_conflict(
                    parent, self._suitable(self.of_rule[parent], relation, child_rules)
                )

    def _child_rule(self, rule: int) -> _ChildRule:
        least = self.index.least[rule] if rule in self._required else 0
        return _ChildRule(self.of_rule[rule], least, self.index.most[rule])

    def _find_suitable(self, rows: ChangeSet, relation: Relation, rules: tuple[_ChildRule, ...]) -> ChangeSet:
        """Return the parent rows whose children can meet these rules, and leave no dependent over."""
        dependents: ChangeSet = frozenset()
        with_dependents: ChangeSet = frozenset()
        if self._takes_all:
            dependents = self.index.dependents[relation]
            with_dependents = self.index.rows_with_dependents[relation]
        least = tuple(rule.least for rule in rules)
        most = tuple(rule.most for rule in rules)

        # A row that has a dependent which none of the rules can take needs no closer look.
        wanted = frozenset[int]().union(*{rule.candidates for rule in rules})
        with_wanted = self._joined(wanted, relation.in_child, relation.in_parent)
        self.work.spend(len(rows) // 10)

        suitable = set() if any(least) else set(rows - with_dependents)
        for row in (rows & with_wanted) - suitable:
            children = self.index.child_rows(relation, row)
            self.work.spend(5 + len(children))
            if not wanted.issuperset(dependents.intersection(children)):
                continue

            self.work.spend(10 + len(children) * len(rules))
            fits = {child: _rules_that_fit(child, rules) for child in children}
            dependent_fits = tuple(fits[child] for child in children if child in dependents)
            if _can_meet(tuple(fits.values()), least) and _can_take(dependent_fits, most):
                suitable.add(row)
        return frozenset(suitable)

    def _reserve_rows_with_dependents(self) -> None:
        """Keep each row that has dependents from the rules that have no children which could take them."""
        for relation, rows in self.index.rows_with_dependents.items():
            remaining = {changes: changes - rows for changes in set(self.of_rule)}
            for rule, changes in enumerate(self.of_rule):
                if relation not in self.index.links_down[rule] and remaining[changes] != changes:
                    self._set(rule, remaining[changes])

    def _claim_dependents(self, parent: int, row: int) -> None:
        """Give each dependent of a paired row to the one-row child rule that alone can take it."""
        for relation, children in self.index.links_down[parent].items():
            if self._required.issuperset(children):
                continue  # Their links are followed anyway.

            for dependent in self.index.dependents[relation].intersection(
                self.index.child_rows(relation, row)
            ):
                self.work.spend(len(children))
                takers = [child for child in children if dependent in self.of_rule[child]]
                if len(takers) == 1 and self.index.most[takers[0]] == 1:
                    self._required.add(takers[0])
                    self._set(takers[0], frozenset([dependent]))

    # Changing a rule's candidates

    def _require(self, rule: int) -> None:
        if rule not in self._required:
            self._required.add(rule)
            self._set(rule, self.of_rule[rule])

    def _keep(self, rule: int, allowed: ChangeSet) -> None:
        kept = self._among(rule, allowed)
        if len(kept) < len(self.of_rule[rule]):
            self._set(rule, kept)

    def _keep_unless_conflict(self, rule: int, allowed: ChangeSet) -> None:
        kept = self._among(rule, allowed)
        if not kept and rule in self._required:
            self._has_conflict = True
        elif len(kept) < len(self.of_rule[rule]):
            self._set(rule, kept)

    def _among(self, rule: int, allowed: ChangeSet) -> ChangeSet:
        """Return the rule's candidates that are also in `allowed`, and that no other parent has."""
        candidates = self.of_rule[rule]
        self.work.spend(10 + min(len(candidates), len(allowed)) // 10)

        kept = candidates & allowed
        if rule not in self.paired and not kept.isdisjoint(self._paired_changes):
            kept -= self._paired_changes
        if len(kept) == len(allowed):
            return allowed  # Alike rules then share one set, which saves memory and comparisons.
        return kept

    def _set(self, rule: int, changes: ChangeSet) -> None:
        self.of_rule[rule] = changes
        heapq.heappush(self._changed, (len(changes), rule))


def _rules_that_fit(change: int, rules: tuple[_ChildRule, ...]) -> Fits:
    return tuple([number for number, rule in enumerate(rules) if change in rule.candidates])


@lru_cache(_CACHE_SIZE)
def _can_meet(fits: tuple[Fits, ...], least: tuple[int, ...]) -> bool:
    """Return whether the changes can give each rule its least number."""
    flow = Flow(fits, len(least))
    return all(flow.fill(rule, count) for rule, count in enumerate(least))


@lru_cache(_CACHE_SIZE)
def _can_take(fits: tuple[Fits, ...], most: tuple[int, ...]) -> bool:
    """Return whether the rules can take all the changes."""
    return None not in assign(fits, most)
