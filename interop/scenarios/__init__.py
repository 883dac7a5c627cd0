"""Every scenario, by group."""

from collections.abc import Collection
from typing import get_args

from mcpyard.errors import InputError, Problem, suggest
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import (
    content,
    faults,
    interplay,
    lifecycle,
    paging,
    schemas,
    streams,
    transport,
)
from mcpyard.reports.interop_results import Level

GROUPS = {
    "transport": transport.SCENARIOS,
    "lifecycle": lifecycle.SCENARIOS,
    "paging": paging.SCENARIOS,
    "streams": streams.SCENARIOS,
    "interplay": interplay.SCENARIOS,
    "schemas": schemas.SCENARIOS,
    "content": content.SCENARIOS,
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
    """Return the scenarios with these names, groups or levels, or all if there are no names."""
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
        if scenario.name in names or GROUP_OF[scenario.name] in names or scenario.level in names:
            selected.append(scenario)
    return selected
