"""Share changes out among rules so that as many as possible are used: a maximum flow, by augmenting paths.

Taking the first fit is wrong: a loose rule may take the only change that a strict one could use.
"""

from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

Fits = tuple[int, ...]
"""The numbers of the rules that one change fits."""


def assign(fits: Sequence[Fits], *stages: Sequence[int]) -> list[int | None]:
    """Return the rule that takes each change, or None for a change that is left over.

    A stage says how many changes each rule may take. A later stage never leaves a rule with fewer.
    """
    flow = Flow(fits, len(stages[0]))
    for stage in stages:
        for rule, wanted in enumerate(stage):
            flow.fill(rule, wanted)
    return flow.takers()


class _PathStep(NamedTuple):
    """One step of an augmenting path: a rule takes changes of a group, from another rule or else unused."""

    taker: int
    group: int
    giver: int | None


class Flow:
    """An assignment of changes to rules, which grows one rule at a time.

    Changes that fit the same rules form a group and move together. The work therefore grows with the
    number of different kinds of change, and not with the number of rows.
    """

    def __init__(self, fits: Sequence[Fits], rule_count: int) -> None:
        numbers: dict[Fits, int] = {}
        self._group_of_change = [numbers.setdefault(fit, len(numbers)) for fit in fits]
        self.groups = list(numbers)
        self.taken = [0] * rule_count
        """How many changes each rule has."""

        self._groups_of_rule: list[list[int]] = [[] for _ in range(rule_count)]
        for group, rules in enumerate(self.groups):
            for rule in rules:
                self._groups_of_rule[rule].append(group)

        self._sizes = Counter(self._group_of_change)
        self._unused = dict(self._sizes)
        self._holders: list[dict[int, int]] = [{} for _ in self.groups]
        self._dead_ends: set[int] = set()
        """Groups from which no path leads to an unused change."""

    def offered(self, rule: int) -> int:
        """Return how many changes fit a rule."""
        return sum(self._sizes[group] for group in self._groups_of_rule[rule])

    def options(self, rule: int) -> tuple[int, ...]:
        """Return the groups that fit a rule. Rules with equal options can use the same changes."""
        return tuple(self._groups_of_rule[rule])

    def fill(self, rule: int, wanted: int) -> bool:
        """Give a rule up to `wanted` changes, leaving no other with fewer. Return whether it has them all."""
        while self.taken[rule] < wanted:
            path = self._augmenting_path(rule)
            if not path:
                return False

            amount = min(wanted - self.taken[rule], *map(self._available, path))
            for move in path:
                self._apply(move, amount)
            self.taken[rule] += amount
        return True

    def release(self, rule: int) -> None:
        """Take all of a rule's changes away from it."""
        if not self.taken[rule]:
            return
        for group in self._groups_of_rule[rule]:
            self._unused[group] += self._holders[group].pop(rule, 0)
        self.taken[rule] = 0
        self._dead_ends.clear()

    def takers(self) -> list[int | None]:
        """Return the rule that has each change. Within a group, the earlier changes are the ones taken."""
        queues: list[deque[int]] = []
        for holders in self._holders:
            queue: deque[int] = deque()
            for rule in sorted(holders):
                queue.extend([rule] * holders[rule])
            queues.append(queue)

        return [queues[group].popleft() if queues[group] else None for group in self._group_of_change]

    def _augmenting_path(self, start: int) -> list[_PathStep]:
        """Return the shortest chain of moves that gives a rule one more change, or none if there is none."""
        reached_by: dict[int, _PathStep | None] = {start: None}
        seen_groups = set()
        queue = deque([start])
        while queue:
            rule = queue.popleft()
            for group in self._groups_of_rule[rule]:
                if self._unused[group]:
                    return _path_to(_PathStep(rule, group, None), reached_by)

            for group in self._groups_of_rule[rule]:
                if group in seen_groups or group in self._dead_ends:
                    continue
                seen_groups.add(group)
                for holder in self._holders[group]:
                    if holder not in reached_by:
                        reached_by[holder] = _PathStep(rule, group, holder)
                        queue.append(holder)

        self._dead_ends |= seen_groups
        return []

    def _available(self, move: _PathStep) -> int:
        if move.giver is None:
            return self._unused[move.group]
        return self._holders[move.group][move.giver]

    def _apply(self, move: _PathStep, amount: int) -> None:
        holders = self._holders[move.group]
        holders[move.taker] = holders.get(move.taker, 0) + amount
        if move.giver is None:
            self._unused[move.group] -= amount
        elif holders[move.giver] == amount:
            del holders[move.giver]
        else:
            holders[move.giver] -= amount


def _path_to(last: _PathStep, reached_by: dict[int, _PathStep | None]) -> list[_PathStep]:
    path = [last]
    while move := reached_by[path[-1].taker]:
        path.append(move)
    return path
