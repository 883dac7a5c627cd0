"""A task's row rules and an episode's changes, indexed so that no rule has to look at every change.

Rules and changes go by number. The rules are the expectations, followed by the allowances. A rule with a
`ref` is a child, and the named expectation that it refers to is its parent.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from mcpyard.changes import Change, Row
from mcpyard.checks import Rows
from mcpyard.grader.rows import fits, wanted_columns
from mcpyard.grader.values import json_part, required_refs
from mcpyard.matchers import Matcher, matchers_in
from mcpyard.task_keys import TaskKeys

ChangeSet = frozenset[int]

_FEW_CHANGES = 3
"""Testing so few changes one by one is quicker than any index."""


class ColumnPath(NamedTuple):
    """Where a value is in the changes of one table and kind."""

    table: str
    kind: str
    side: str
    """`where`, `row` or `to`, as in a rule, or `ref` for the row that a ref reads."""
    column: str
    json_paths: tuple[str, ...] = ()


class Relation(NamedTuple):
    """Two values that must be equal, like a foreign key and the key that it points to."""

    in_child: ColumnPath
    in_parent: ColumnPath


class RefLink(NamedTuple):
    """A ref that must hold for a child rule to fit. One inside `not` or `one_of` is no link."""

    child: int
    parent: int
    relation: Relation


class RowIndex:
    """What stays the same while the grader tries pairings."""

    def __init__(self, task: TaskKeys, changes: Sequence[Change]) -> None:
        self.task = task
        self.changes = changes
        self.rules: list[Rows] = [*task.expect, *task.allow]
        self.least = [expectation.count.min for expectation in task.expect] + [0] * len(task.allow)
        self.most = [rule.count.max for rule in self.rules]
        self.weights = _whole_weights(task)

        self._by_table: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for number, change in enumerate(changes):
            self._by_table[change.table, change.kind].append(number)
        self._values: dict[ColumnPath, dict[int, Hashable]] = {}
        self._holders: dict[ColumnPath, dict[Hashable, list[int]]] = {}

        self.fitting = self._find_fitting()
        """For each rule, the changes that fit it if its refs are left aside."""

    @cached_property
    def parents(self) -> dict[str, int]:
        """By name, the expectations that some rule refers to. Each takes one change at most."""
        names = set().union(*(rule.refers_to for rule in self.rules))
        return {each.name: rule for rule, each in enumerate(self.task.expect) if each.name in names}

    @cached_property
    def links_up(self) -> list[list[RefLink]]:
        """For each rule, its links to its parents."""
        return [self._links_of(child) for child in range(len(self.rules))]

    @cached_property
    def links_down(self) -> list[dict[Relation, list[int]]]:
        """For each rule, its children in each relation."""
        children: list[dict[Relation, list[int]]] = [{} for _ in self.rules]
        for links in self.links_up:
            for link in links:
                children[link.parent].setdefault(link.relation, []).append(link.child)
        return children

    @cached_property
    def with_unlinked_refs(self) -> list[int]:
        """The rules that have a ref which is no link. Such a ref can be tested only row by row."""
        found = []
        for number, rule in enumerate(self.rules):
            refs = [matcher for _, matcher in matchers_in([rule.row, rule.where, rule.to]) if matcher.ref]
            if len(refs) > len(self.links_up[number]):
                found.append(number)
        return found

    @cached_property
    def dependents(self) -> dict[Relation, ChangeSet]:
        """For each relation, the changes that can be taken only as the child of one particular change."""
        relations = dict.fromkeys(chain.from_iterable(self.links_down))
        return {relation: self._find_dependents(relation) for relation in relations}

    @cached_property
    def rows_with_dependents(self) -> dict[Relation, ChangeSet]:
        """For each relation, the changes that its dependents point to."""
        rows = {}
        for relation, dependents in self.dependents.items():
            rows[relation] = self.joined(dependents, relation.in_child, relation.in_parent)
        return rows

    def values(self, path: ColumnPath) -> dict[int, Hashable]:
        """Return each change's value at a path. Nulls are left out, as they equal nothing."""
        if path not in self._values:
            self._values[path] = {}
            for number in self._by_table[path.table, path.kind]:
                value = _value_at(self.changes[number], path)
                if value is not None:
                    self._values[path][number] = _hashable(value)
        return self._values[path]

    def holders(self, path: ColumnPath) -> dict[Hashable, list[int]]:
        """Return the changes that have each value at a path."""
        if path not in self._holders:
            self._holders[path] = {}
            for number, value in self.values(path).items():
                self._holders[path].setdefault(value, []).append(number)
        return self._holders[path]

    def joined(self, changes: ChangeSet, source: ColumnPath, target: ColumnPath) -> ChangeSet:
        """Return the changes whose value at `target` is one that these changes have at `source`."""
        holders = self.holders(target)
        found: list[int] = []
        for value in set(map(self.values(source).get, changes)):
            found += holders.get(value, ())
        return frozenset(found)

    def child_rows(self, relation: Relation, parent_row: int) -> list[int]:
        """Return the changes that point to a change."""
        value = self.values(relation.in_parent).get(parent_row)
        return self.holders(relation.in_child).get(value, [])

    def _find_dependents(self, relation: Relation) -> ChangeSet:
        parent_rows = self.holders(relation.in_parent)
        values = self.values(relation.in_child)
        found = {number for number, value in values.items() if len(parent_rows.get(value, ())) == 1}

        taken_otherwise = set()
        for links, fitting in zip(self.links_up, self.fitting, strict=True):
            if all(link.relation != relation for link in links):
                taken_otherwise.add(fitting)
        return frozenset(found.difference(*taken_otherwise))

    def _find_fitting(self) -> list[ChangeSet]:
        """Test the changes once for all the rules that differ only in the names that they refer to."""
        by_form: dict[Hashable, ChangeSet] = {}
        fitting = []
        for rule in self.rules:
            shortlist = self._shortlist(rule)
            if len(shortlist) <= _FEW_CHANGES:
                fitting.append(self._fitting_among(shortlist, rule))
                continue

            form = form_of(rule, dict.fromkeys(rule.refers_to))
            if form not in by_form:
                by_form[form] = self._fitting_among(shortlist, rule)
            fitting.append(by_form[form])
        return fitting

    def _fitting_among(self, shortlist: list[int], rule: Rows) -> ChangeSet:
        return frozenset([number for number in shortlist if fits(rule, self.changes[number], {})])

    def _shortlist(self, rule: Rows) -> list[int]:
        """Return the changes that have the rule's rarest plain value."""
        shortest = self._by_table[rule.table, rule.kind]
        for side, column, wanted in wanted_columns(rule):
            if len(shortest) > _FEW_CHANGES and isinstance(wanted, str | int | float):
                holders = self.holders(ColumnPath(rule.table, rule.kind, side, column))
                shortest = min(shortest, holders.get(wanted, []), key=len)
        return shortest

    def _links_of(self, child: int) -> list[RefLink]:
        rule = self.rules[child]
        links = []
        for side, column, wanted in wanted_columns(rule):
            for json_paths, ref in required_refs(wanted):
                name, _, parent_column = ref.partition(".")
                parent = self.parents[name]
                in_child = ColumnPath(rule.table, rule.kind, side, column, json_paths)
                in_parent = ColumnPath(
                    self.rules[parent].table, self.rules[parent].kind, "ref", parent_column
                )
                links.append(RefLink(child, parent, Relation(in_child, in_parent)))
        return links


def referred_row(change: Change) -> Row:
    """Return the row that a ref reads: the row as it is, or as it was if it has been removed."""
    return change.after or change.before or {}


def form_of(rule: Rows, aliases: Mapping[str, Hashable]) -> Hashable:
    """Return a value that is equal for rules that ask the same of a row, once names are given `aliases`."""

    def form(wanted: Any) -> Hashable:
        if isinstance(wanted, Matcher):
            tests = wanted.tests
            if wanted.ref:
                name, _, column = wanted.ref.partition(".")
                tests = tests | {"ref": (aliases.get(name, name), column)}
            return "matcher", form(tests)
        if isinstance(wanted, dict):
            return tuple([(key, form(inner)) for key, inner in wanted.items()])
        if isinstance(wanted, list):
            return "list", tuple(map(form, wanted))
        return repr(wanted)

    return rule.table, rule.kind, form(rule.row), form(rule.where), form(rule.to)


def _whole_weights(task: TaskKeys) -> list[int]:
    """Return the expectations' weights, scaled to whole numbers so that their sums are exact.

    A required expectation outweighs all the others together.
    """
    credits = [int(math.ldexp(expectation.credit, 80)) for expectation in task.expect]
    above_all = sum(credits) + 1
    return [credit or above_all for credit in credits]


def _value_at(change: Change, path: ColumnPath) -> Any:
    if path.side == "ref":
        row = referred_row(change)
    elif path.side == "where":
        row = change.before or {}
    else:
        row = change.after or {}

    value = row.get(path.column)
    for json_path in path.json_paths:
        value = json_part(value, json_path)
    return value


def _hashable(value: Any) -> Hashable:
    """Return a JSON value in a form that can be a dict's key, and is equal exactly when the value is."""
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    if isinstance(value, dict):
        return frozenset((key, _hashable(inner)) for key, inner in value.items())
    hashable: Hashable = value
    return hashable
