"""Every scenario, by group."""

from collections.abc import Collection
from dataclasses import replace
from typing import get_args

from mcpyard.errors import InputError, Problem, suggest
from mcpyard.interop.revisions import REVISIONS
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import (
    auth,
    channels,
    content,
    faults,
    interplay,
    lifecycle,
    paging,
    questions,
    reading,
    results,
    schemas,
    stdio,
    streams,
    tasks,
    transport,
)
from mcpyard.reports.interop_results import Level

GROUPS = {
    "transport": [*transport.SCENARIOS, *channels.SCENARIOS],
    "pipes": stdio.SCENARIOS,
    "lifecycle": lifecycle.SCENARIOS,
    "paging": paging.SCENARIOS,
    "streams": streams.SCENARIOS,
    "interplay": [*interplay.SCENARIOS, *questions.SCENARIOS],
    "schemas": schemas.SCENARIOS,
    "content": [*content.SCENARIOS, *results.SCENARIOS],
    "reading": reading.SCENARIOS,
    "tasks": tasks.SCENARIOS,
    "auth": auth.SCENARIOS,
    "faults": faults.SCENARIOS,
}

SCENARIOS: dict[str, Scenario] = {}
GROUP_OF: dict[str, str] = {}
for _group, _members in GROUPS.items():
    for _scenario in _members:
        SCENARIOS[_scenario.name] = _scenario
        GROUP_OF[_scenario.name] = _group

PLAIN = SCENARIOS["plain"]


def select(names: Collection[str]) -> list[Scenario]:
    """Return the scenarios with these names, groups or levels, or all if there are no names.

    A scenario that is chosen by a level is limited to the revisions in which it has that level.
    """
    if not names:
        return list(SCENARIOS.values())

    known = [*SCENARIOS, *GROUPS, *get_args(Level)]
    problems = []
    for name in names:
        if name not in known:
            problems.append(Problem(f"There is no scenario, group or level {name!r}.", suggest(name, known)))
    if problems:
        raise InputError(*problems)

    selected = []
    for scenario in SCENARIOS.values():
        has_level = scenario.level in names
        had_level = "robustness" in names and scenario.rule_since > scenario.since
        if scenario.name in names or GROUP_OF[scenario.name] in names or (has_level and had_level):
            selected.append(scenario)
        elif has_level:
            selected.append(replace(scenario, since=max(scenario.since, scenario.rule_since)))
        elif had_level:
            before_the_rule = REVISIONS[REVISIONS.index(scenario.rule_since) - 1]
            selected.append(replace(scenario, until=before_the_rule))
    return selected
