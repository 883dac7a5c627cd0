"""Every scenario, by group."""

from collections.abc import Collection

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

GROUPS = {
    module.__name__.rpartition(".")[2]: module.SCENARIOS
    for module in (transport, lifecycle, paging, streams, interplay, schemas, content, faults)
}
SCENARIOS: dict[str, Scenario] = {each.name: each for group in GROUPS.values() for each in group}
GROUP_OF: dict[str, str] = {each.name: name for name, group in GROUPS.items() for each in group}
PLAIN = SCENARIOS["plain"]


def select(names: Collection[str]) -> list[Scenario]:
    """The scenarios with these names, groups or levels. With no names, all."""
    known = [*SCENARIOS, *GROUPS, "must", "should", "robustness"]
    if wrong := [name for name in names if name not in known]:
        raise InputError(
            *(Problem(f"There is no scenario, group or level {n!r}.", suggest(n, known)) for n in wrong)
        )
    return [s for s in SCENARIOS.values() if not names or {s.name, GROUP_OF[s.name], s.level} & set(names)]
