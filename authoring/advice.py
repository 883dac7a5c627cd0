"""Say how to close a hole: which rule of the task is too wide, and what to write in its place."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal

from mcpyard.authoring.drafting import draft
from mcpyard.authoring.equivalence import ComparableState
from mcpyard.authoring.holes import Hole
from mcpyard.changes import Change
from mcpyard.checks import Rows
from mcpyard.errors import Where, format_path
from mcpyard.grader.matching import read_changes
from mcpyard.grader.wording import change_line
from mcpyard.task import Task
from mcpyard.task_keys import TaskKeys

MAX_DRAFTED = 5

USE_TYPED_ANSWER = "Declare a typed [answer] in place of the check on the reply's words."
USE_EVIDENCE = "Add an [[evidence]] check for the fact that the answer rests on."


def typed_answer_for(task: Task) -> str:
    """Return an `[answer]` that can replace a task's one check on the reply, or "" if none is evident."""
    match [check.tests for check in task.reply]:
        case [{"number": int() | float() as number}]:
            return f"[answer]\nnumber = {number}\n"
        case [{"contains": str(digits)}] if digits.isascii() and digits.isdecimal():
            return f"[answer]\nnumber = {Decimal(digits)}\n"
    return ""


class Adviser:
    """Makes holes that come with a fix. Rules are numbered through `expect` and then `allow`."""

    def __init__(self, task: Task, solution: ComparableState) -> None:
        self.row_rules, self._places = _row_rules_of_all_turns(task)
        self._solution = solution
        self.rules = read_changes(self.row_rules, solution.changes).takers
        """For each of the solution's changes, the number of the rule that matched it."""

    def idle_hole(self, name: str, what: str, score: float) -> Hole:
        """Return the hole for an episode that scored without making a call."""
        if score < 1:
            return Hole(name, what, "Give `required = true` to each check that holds from the start.")
        if not self._solution.changes:
            return Hole(
                name, what, "Add an [answer], and an [[evidence]] check that only the real work passes."
            )
        expectations = self._short_draft(range(len(self._solution.changes)))
        return Hole(name, what, "Expect what the solution changes:", expectation=expectations)

    def wrong_state_hole(self, name: str, what: str, wrong: ComparableState) -> Hole:
        """Return the hole for a wrong state that passed."""
        # Compare the rows by themselves first, because one wrong row alters the signatures of all near it.
        expected = self._solution.row_signatures()
        actual = wrong.row_signatures()
        if Counter(expected) == Counter(actual):
            expected = self._solution.linked_signatures()
            actual = wrong.linked_signatures()

        missing = _first_unmatched(expected, actual)
        if missing is not None:
            return self.loose_rule_hole(name, what, self.rules[missing] or 0)

        extra = _first_unmatched(actual, expected)
        assert extra is not None, "the states differ"
        rule = read_changes(self.row_rules, wrong.changes).takers[extra] or 0
        if rule in self.rules:
            return self.loose_rule_hole(name, what, rule)

        place = self._place(rule)
        fix = f"Narrow or remove {format_path(place)}, which lets through {change_line(wrong.changes[extra])}"
        return Hole(name, what, fix, place)

    def rounding_hole(self, name: str, what: str, other: ComparableState) -> Hole:
        """Return the hole for a state that failed, and differs only in rounding or the order of JSON keys."""
        fix = "Match a float with `near` and `within`, and JSON with `json` or `same_json`."
        index = _first_unmatched(self._solution.row_signatures(), other.row_signatures())
        rule = None if index is None else self.rules[index]
        if rule is None:
            return Hole(name, what, fix)
        drafted = self.loose_rule_hole(name, what, rule)
        return replace(drafted, fix=f"{fix} In place of {format_path(drafted.where)}:")

    def differing_changes(self, other: ComparableState) -> list[Change]:
        """Return the changes of another state that the solution lacks, or else those that it alone has."""
        expected = self._solution.row_signatures()
        actual = other.row_signatures()
        if Counter(expected) == Counter(actual):
            expected = self._solution.linked_signatures()
            actual = other.linked_signatures()

        extra = [other.changes[index] for index in _unmatched(actual, expected)]
        return extra or [self._solution.changes[index] for index in _unmatched(expected, actual)]

    def loose_rule_hole(self, name: str, what: str, rule: int) -> Hole:
        """Return a hole whose fix is to replace a rule with a draft of the changes that it matched."""
        place = self._place(rule)
        matched = [index for index, matching_rule in enumerate(self.rules) if matching_rule == rule]
        fix = f"In place of {format_path(place)}, this would catch it:"
        return Hole(name, what, fix, place, self._short_draft(matched, place[:-2]))

    def _place(self, rule: int) -> Where:
        return self._places[rule] if self._places else ("allow", 0)

    def _short_draft(self, changes: Iterable[int], part: Where = ()) -> str:
        entries = draft(self._solution, changes, part).split("\n\n")
        shown = entries[:MAX_DRAFTED]
        if len(entries) > MAX_DRAFTED:
            shown.append(f"# … and {len(entries) - MAX_DRAFTED} more: see `mcpyard check --draft`.\n")
        return "\n\n".join(shown)


def _row_rules_of_all_turns(task: Task) -> tuple[TaskKeys, list[Where]]:
    """Return the expectations and allowances of a task and its turns together, and the place of each."""
    parts: list[tuple[Where, TaskKeys]] = [((), task)]
    for (where, _), rules in zip(task.turns, task.turn_rules, strict=True):
        parts.append((where, rules))

    joined: dict[str, list[Rows]] = {"expect": [], "allow": []}
    places: list[Where] = []
    for key, found in joined.items():
        for where, part in parts:
            for index, rule in enumerate(getattr(part, key)):
                found.append(rule)
                places.append((*where, key, index))
    return TaskKeys.model_construct(None, partial_credit=task.partial_credit, **joined), places


def _first_unmatched(signatures: list[bytes], others: list[bytes]) -> int | None:
    """Return the index of the first signature that `others` has fewer of."""
    return next(iter(_unmatched(signatures, others)), None)


def _unmatched(signatures: list[bytes], others: list[bytes]) -> list[int]:
    """Return the indexes of the signatures that `others` has fewer of."""
    surplus = Counter(signatures) - Counter(others)
    return [index for index, signature in enumerate(signatures) if signature in surplus]
