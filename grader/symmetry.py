"""Find rules that are copies of each other, so that the search for a pairing tries only one of them."""

from collections.abc import Hashable

from mcpyard.grader.candidates import Candidates
from mcpyard.grader.row_index import form_of
from mcpyard.grader.searching import connected_parts


def interchangeable(candidates: Candidates, parent: int) -> list[int]:
    """Return a parent and its counterpart in each family of rules that is an exact copy of its own.

    Swapping two such families changes no merit. So a row that is ruled out for one is ruled out for all.
    """
    index = candidates.index
    candidates.work.spend(40 * len(index.rules))

    ties = []
    for number, rule in enumerate(index.rules):
        parents = [index.parents[name] for name in rule.refers_to]
        ties.append([number, *(each for each in parents if each not in candidates.paired)])
    families = connected_parts(range(len(index.rules)), ties)

    own = next(family for family in families if parent in family)
    own_form = _family_form(candidates, own)
    return [family[own.index(parent)] for family in families if _family_form(candidates, family) == own_form]


def _family_form(candidates: Candidates, family: list[int]) -> list[Hashable]:
    """Return all that the search knows of a family's rules, with positions in place of their own names."""
    index = candidates.index
    positions = {rule: position for position, rule in enumerate(family)}

    forms: list[Hashable] = []
    for number in family:
        rule = index.rules[number]
        aliases = {name: positions.get(index.parents[name], name) for name in rule.refers_to}
        weight = index.weights[number] if number < len(index.weights) else 0
        # A decided rule has no copy, because other families may refer to it by name.
        decided = number if number in candidates.paired else None
        state = (candidates.of_rule[number], candidates.is_required(number), decided)
        forms.append((form_of(rule, aliases), index.least[number], index.most[number], weight, state))
    return forms
