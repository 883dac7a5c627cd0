"""Put one client through scenarios, side by side, in each era that it speaks."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence

from mcpyard.interop.assessment import combine, make_result
from mcpyard.interop.baseline import Baseline
from mcpyard.interop.client_runner import JOBS, ClientCommand, ClientRunner
from mcpyard.interop.era import Era
from mcpyard.interop.revisions import LEGACY, MODERN, REVISIONS
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import PLAIN
from mcpyard.interop.steps import answer
from mcpyard.reports.interop_results import ClientReport, ScenarioResult
from mcpyard.runner.runtime import Runtime
from mcpyard.waiting import cancel_all

MAX_NAME_LENGTH = 200


class Suite:
    """Runs scenarios for one client, and gives one result for each.

    The first era is the one that the client picks when a server offers every revision. The second is the
    other one, if the client speaks it. Revisions that the user chose take the place of both.
    """

    def __init__(
        self, runtime: Runtime, client: ClientCommand, jobs: int = JOBS, baseline: Baseline | None = None
    ) -> None:
        self.report = ClientReport(name=client.name, command=client.argv)
        self._client = client
        self._baseline = baseline
        self._runner = ClientRunner(runtime, client, jobs)

        offers: list[Sequence[str]] = [[revision] for revision in client.revisions]
        self._eras = [Era(self._runner, offered) for offered in offers or [REVISIONS]]

    async def run(self, scenarios: Sequence[Scenario]) -> AsyncGenerator[ScenarioResult, None]:
        """Yield the scenarios' results in the order given, and add each to `report`."""
        began = time.monotonic()
        runs = {}
        try:
            await self._begin()
            # The scenarios in which a client may wait go first, so that the waiting overlaps the rest.
            for scenario in sorted(scenarios, key=_is_quick):
                runs[scenario.name] = asyncio.create_task(self._result(scenario))

            for scenario in scenarios:
                yield self._reported(await runs[scenario.name], began)

            # A driver that crashes at its start lists no features, and must not pass by skipping everything.
            is_all_skipped = all(result.verdict == "skipped" for result in self.report.scenarios)
            if is_all_skipped and not self._eras[0].is_spoken:
                yield self._reported(await self._result(PLAIN), began)
        finally:
            await asyncio.gather(cancel_all(runs.values()), *(era.close() for era in self._eras))

    def _reported(self, result: ScenarioResult, began: float) -> ScenarioResult:
        """Add a result to the report, and return it."""
        self.report.scenarios.append(result)
        self.report.revisions = self._spoken_revisions()
        self.report.seconds = round(time.monotonic() - began, 3)
        return result

    async def _begin(self) -> None:
        """Run `plain` in the first era, and learn from it who the client is and which era is the other."""
        first = self._eras[0]
        await first.begin()
        self.report.revision = first.plain.server.revision
        self.report.name = str(first.plain.output.about.get("name", self.report.name))[:MAX_NAME_LENGTH]

        if first.is_spoken and not self._client.revisions:
            other_revisions = LEGACY if first.revision == MODERN else [MODERN]
            self._eras.append(Era(self._runner, other_revisions))

    def _spoken_revisions(self) -> list[str]:
        return [str(era.revision) for era in self._eras if era.has_begun and era.is_spoken]

    async def _result(self, scenario: Scenario) -> ScenarioResult:
        result = await self._result_of_all_eras(scenario)
        result = result.model_copy(update={"rerun": self._client.rerun(scenario)})
        if self._baseline is None:
            return result
        return self._baseline.applied_to(result, self._eras[0].revision)

    async def _result_of_all_eras(self, scenario: Scenario) -> ScenarioResult:
        if self._is_for_an_unchosen_revision(scenario):
            reason = f"Its server speaks only {scenario.server.revisions[0]}, which wasn't chosen."
            return make_result(scenario, "skipped", [reason], self.report.revision)

        runs = {}
        for era in self._eras:
            if await self._applies(scenario, era):
                runs[era.revision] = era.result(scenario)
                if scenario.sets_revisions:  # Its server is the same in every era.
                    break

        if not runs:
            reason = f"The client speaks {self._eras[0].revision}, which lacks this."
            if self._client.revisions:
                reason = "No chosen revision has this."
            return make_result(scenario, "skipped", [reason], self.report.revision)
        return combine({revision: await run for revision, run in runs.items()})

    def _is_for_an_unchosen_revision(self, scenario: Scenario) -> bool:
        if not self._client.revisions:
            return False
        spoken = set(scenario.server.revisions) & set(REVISIONS)
        return bool(spoken) and spoken.isdisjoint(self._client.revisions)

    async def _applies(self, scenario: Scenario, era: Era) -> bool:
        """Return whether a scenario is to be run in an era. An era begins only once a scenario needs it."""
        if not any(scenario.exists_in(revision) for revision in era.offered):
            return False

        await era.begin()
        is_optional = era is not self._eras[0] and not self._client.revisions
        if is_optional and not era.is_spoken:
            return False
        return era.revision is None or scenario.exists_in(era.revision)


def _is_quick(scenario: Scenario) -> bool:
    """Return whether the server answers each of the scenario's calls at once."""
    return not scenario.faults and all(step.handler is answer for step in scenario.call_steps)
