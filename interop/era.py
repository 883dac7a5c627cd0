"""Test a client in one era: against servers that all offer the same revisions."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from mcpyard.interop.assessment import assess, lacks_capability, make_result, why_not_applicable
from mcpyard.interop.client_runner import ClientRunner
from mcpyard.interop.defects import find_defects
from mcpyard.interop.observation import Observation
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import PLAIN, SCENARIOS
from mcpyard.reports.interop_results import ScenarioResult
from mcpyard.waiting import cancel_all


class Era:
    """A client's runs against servers of some revisions. `plain` shows which other scenarios apply."""

    plain: Observation
    """What was observed in `plain`, once `begin` has returned."""

    def __init__(self, runner: ClientRunner, offered: Sequence[str]) -> None:
        self.offered = offered
        self.has_begun = False
        self._runner = runner
        self._beginning: asyncio.Task[None] | None = None
        self._runs: dict[str, asyncio.Task[ScenarioResult]] = {}

    async def begin(self) -> None:
        """Run `plain`, unless that has been done."""
        if self._beginning is None:
            self._beginning = asyncio.create_task(self._run_plain())
        await self._beginning

    @property
    def is_spoken(self) -> bool:
        """Whether the client got as far as the tools."""
        return self.plain.server.work_began

    @property
    def revision(self) -> str | None:
        """The revision that the client chose, or had to use."""
        if len(self.offered) == 1:
            return self.offered[0]
        return self.plain.server.revision

    def result(self, scenario: Scenario) -> asyncio.Task[ScenarioResult]:
        """Return the scenario's run, which is started only once."""
        if scenario.name not in self._runs:
            self._runs[scenario.name] = asyncio.create_task(self._result(scenario))
        return self._runs[scenario.name]

    async def close(self) -> None:
        if self._beginning is not None:
            await cancel_all([self._beginning, *self._runs.values()])

    async def _run_plain(self) -> None:
        scenario = PLAIN.offering(self.offered)
        observed = await self._runner.observe(scenario)
        if not observed.server.work_began:
            observed = await self._runner.observe(scenario)
        self.plain = observed
        self.has_begun = True

    @cached_property
    def _fails_plain(self) -> bool:
        return any(defect.kind == "failed_step" for defect in find_defects(PLAIN, self.plain))

    async def _result(self, scenario: Scenario) -> ScenarioResult:
        if scenario.name == PLAIN.name:
            return self._plain_result()

        result = await self._result_without_running(scenario)
        if result is not None:
            return result

        served = scenario.offering(self.offered)
        observed = await self._runner.observe(served)
        if self.is_spoken and _missed_its_start(scenario, observed):
            observed = await self._runner.observe(served)
        observed = replace(observed, plain_revision=self.revision, fails_plain=self._fails_plain)
        return assess(scenario, observed)

    @property
    def _declines_chosen_revision(self) -> bool:
        return bool(self._runner.client.revisions) and not self.is_spoken

    def _plain_result(self) -> ScenarioResult:
        if not self._declines_chosen_revision:
            return assess(PLAIN, self.plain)

        # No rule says which revisions a client must speak, but a run that tested nothing must not pass.
        result = assess(PLAIN.as_robustness(), self.plain)
        reason = f"The client doesn't get as far as the tools of a server that speaks only {self.revision}."
        return result.model_copy(update={"reasons": [reason, *result.reasons]})

    async def _result_without_running(self, scenario: Scenario) -> ScenarioResult | None:
        """Return the result that earlier scenarios already decide, or None if the client must be run."""
        skip_reason = self._skip_reason(scenario)
        if skip_reason:
            return make_result(scenario, "skipped", [skip_reason], self.revision)

        failure = self._certain_failure(scenario)
        if failure:
            return make_result(scenario.as_robustness(), "failed", [failure], self.revision)

        if scenario.requires:
            required = await self.result(SCENARIOS[scenario.requires])
            if required.verdict != "passed":
                reason = f"It is for clients that pass {scenario.requires}."
                return make_result(scenario, "skipped", [reason], self.revision)
        return None

    def _skip_reason(self, scenario: Scenario) -> str | None:
        is_proxy = self._runner.client.is_proxy
        for feature in scenario.features:
            if self.plain.output.can(feature):
                continue
            if is_proxy:
                return f'A proxy is not tested for "{feature}".'
            return f'The driver doesn\'t list "{feature}" in what it can do.'

        if is_proxy and not scenario.for_proxies:
            return "Its rule is for the client behind a proxy."
        if self._proxy_drops_capability(scenario):
            return None
        return why_not_applicable(scenario, self.plain.server)

    def _certain_failure(self, scenario: Scenario) -> str | None:
        if self._declines_chosen_revision:
            return f"The client doesn't speak {self.revision}, so it wasn't run again."
        if self.plain.output.timed_out and not self.plain.wire:
            return "The client hangs before its first request, so it wasn't run again."
        if self._proxy_drops_capability(scenario):
            return f"Our client declares the {scenario.capability} capability, and the proxy drops that."
        return None

    def _proxy_drops_capability(self, scenario: Scenario) -> bool:
        return self._runner.client.is_proxy and lacks_capability(scenario, self.plain.server)


def _missed_its_start(scenario: Scenario, observed: Observation) -> bool:
    """Return whether the client never got to work, or fell back to a revision that lacks the scenario.

    A client that is starved of CPU does either when a timeout of its own passes, so it gets a second try.
    """
    server = observed.server
    if not server.work_began:
        return True
    return not scenario.sets_revisions and not scenario.exists_in(str(server.revision))
