"""Put one client through scenarios, side by side."""

import asyncio
import os
import shlex
import time
from collections.abc import AsyncGenerator, Collection, Sequence
from dataclasses import dataclass

from mcpyard.interop.assessment import as_robustness, assess, make_result, why_not_applicable
from mcpyard.interop.defects import find_defects
from mcpyard.interop.driver_process import DriverProcess
from mcpyard.interop.observation import Observation
from mcpyard.interop.ready_drivers import driver_file
from mcpyard.interop.scenario import Scenario, answer
from mcpyard.interop.scenario_episode import open_scenario
from mcpyard.interop.scenarios import PLAIN, SCENARIOS
from mcpyard.reports.interop_results import ClientReport, ScenarioResult
from mcpyard.runner.runtime import Runtime
from mcpyard.waiting import cancel_all, race

TIMEOUT_SECONDS = 15.0
JOBS = 32
MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class ClientCommand:
    """How to run the client under test."""

    words: Sequence[str]
    """The command as the user gave it."""
    driver: str | None = None
    """The name of a ready driver, whose script is added to the command."""
    timeout: float = TIMEOUT_SECONDS

    @property
    def argv(self) -> list[str]:
        if self.driver is None:
            return list(self.words)
        return [*self.words, str(driver_file(self.driver))]

    def rerun(self, scenario: Scenario) -> str:
        """Return the shell command that runs this client in one scenario."""
        words = ["mcpyard", "interop", "--only", scenario.name]
        if self.driver is not None:
            words += ["--driver", self.driver]
        if self.timeout != TIMEOUT_SECONDS:
            words += ["--timeout", str(self.timeout)]
        return shlex.join([*words, "--", *self.words])


class Suite:
    """Runs scenarios for one client. `plain` always runs first, and shows which of the others apply."""

    _plain: Observation
    """What was observed in `plain`."""

    def __init__(
        self, runtime: Runtime, client: ClientCommand, jobs: int = JOBS, known_failures: Collection[str] = ()
    ) -> None:
        self.report = ClientReport(name=shlex.join(client.argv), command=client.argv)
        self._runtime = runtime
        self._client = client
        self._known_failures = known_failures
        self._job_slots = asyncio.Semaphore(jobs)
        self._start_slots = asyncio.Semaphore(_usable_cores())
        self._runs: dict[str, asyncio.Task[ScenarioResult]] = {}
        self._fails_plain = False

    async def run(self, scenarios: Sequence[Scenario]) -> AsyncGenerator[ScenarioResult, None]:
        """Yield the scenarios' results in the order given, and add each to `report`."""
        began = time.monotonic()
        try:
            await self._start(PLAIN)
            # The scenarios in which a client may wait go first, so that the waiting overlaps the rest.
            for scenario in sorted(scenarios, key=_is_quick):
                self._start(scenario)

            for scenario in scenarios:
                result = await self._start(scenario)
                self.report.scenarios.append(result)
                self.report.seconds = round(time.monotonic() - began, 3)
                yield result
        finally:
            await cancel_all(self._runs.values())

    def _start(self, scenario: Scenario) -> asyncio.Task[ScenarioResult]:
        """Return the scenario's run, which is started only once."""
        if scenario.name not in self._runs:
            self._runs[scenario.name] = asyncio.create_task(self._result(scenario))
        return self._runs[scenario.name]

    async def _result(self, scenario: Scenario) -> ScenarioResult:
        result = await self._result_without_running(scenario)
        seconds = 0.0
        if result is None:
            observed = await self._observe(scenario)
            if scenario is PLAIN:
                self._learn_from_plain(observed)
            result = assess(scenario, observed)
            seconds = observed.output.seconds

        is_known = scenario.name in self._known_failures
        rerun = self._client.rerun(scenario)
        return result.model_copy(update={"known": is_known, "seconds": seconds, "rerun": rerun})

    async def _result_without_running(self, scenario: Scenario) -> ScenarioResult | None:
        """Return the result that earlier scenarios already decide, or None if the client must be run."""
        if scenario is PLAIN:
            return None
        revision = self.report.revision

        if scenario.feature and not self._plain.output.can(scenario.feature):
            reason = f'The driver doesn\'t list "{scenario.feature}" in what it can do.'
            return make_result(scenario, "skipped", [reason], revision)

        mismatch = why_not_applicable(scenario, self._plain.server)
        if mismatch:
            return make_result(scenario, "skipped", [mismatch], revision)

        if self._plain.output.timed_out and not self._plain.wire:
            reason = "The client hangs before its first request, so it wasn't run again."
            return make_result(as_robustness(scenario), "failed", [reason], revision)

        if scenario.requires:
            required = await self._start(SCENARIOS[scenario.requires])
            if required.verdict != "passed":
                reason = f"It is for clients that pass {scenario.requires}."
                return make_result(scenario, "skipped", [reason], revision)
        return None

    async def _observe(self, scenario: Scenario) -> Observation:
        """Run the client in an episode of the scenario."""
        async with self._job_slots, open_scenario(self._runtime, scenario) as opened:
            driver = DriverProcess(self._client.argv, opened, self._client.timeout)
            await race(driver.run(self._start_slots), opened.episode.until_over())
            changes = await opened.finish()

        return Observation(
            opened.server,
            opened.wire_log.entries,
            changes,
            driver.output,
            plain_revision=self.report.revision,
            fails_plain=self._fails_plain,
        )

    def _learn_from_plain(self, observed: Observation) -> None:
        self._plain = observed
        self._fails_plain = any(defect.kind == "failed_step" for defect in find_defects(PLAIN, observed))
        self.report.revision = observed.server.revision
        self.report.name = str(observed.output.about.get("name", self.report.name))[:MAX_NAME_LENGTH]


def _is_quick(scenario: Scenario) -> bool:
    """Return whether the server answers each of the scenario's calls at once."""
    return not scenario.faults and all(step.handler is answer for step in scenario.call_steps)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
