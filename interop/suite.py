"""Put one client through scenarios, side by side, each as an episode of the item store."""

import asyncio
import os
import shlex
import time
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mcpyard.documents import Document
from mcpyard.errors import YardError
from mcpyard.interop.client import ClientUnderTest
from mcpyard.interop.judge import Finding, Seen, exchange, findings, is_breach, out_of_reach
from mcpyard.interop.results import ClientReport, Outcome, Verdict
from mcpyard.interop.scenario import Scenario, answer
from mcpyard.interop.scenario_server import ScenarioServer
from mcpyard.interop.scenarios import GROUP_OF, PLAIN, SCENARIOS
from mcpyard.results import Result
from mcpyard.runner.episode import run_episode
from mcpyard.runner.runtime import Runtime
from mcpyard.task import Task

TIMEOUT_SECONDS = 15.0
JOBS = 32
MAX_REASONS = 8


def task_for(scenario: Scenario, prompt: str = "Follow the plan.") -> Task:
    """It has no expectations, because what the store must hold depends on what the client reports."""
    limits = {"calls": 50, "request_bytes": 2**18}
    data = {"prompt": prompt, "environment": "items", "faults": list(scenario.faults), "limits": limits}
    return Task.of(Document(Path(f"{scenario.name}.toml"), "", data))


def outcome_of(scenario: Scenario, verdict: Verdict, reasons: list[str], revision: str | None) -> Outcome:
    return Outcome(
        scenario=scenario.name,
        group=GROUP_OF[scenario.name],
        summary=scenario.summary,
        level=scenario.level,
        verdict=verdict,
        reasons=reasons,
        spec=scenario.cite(revision),
    )


def judged(scenario: Scenario, seen: Seen, episode: Result, *more: Finding) -> Outcome:
    if episode.status == "error":
        raise YardError(f"{scenario.name}: {' '.join(episode.reasons)}")
    revision = seen.stage.revision or seen.usual_revision
    if seen.wire and (excuse := scenario.excuse(seen)):
        return outcome_of(scenario, "skipped", [excuse], revision)
    if not (found := [*findings(scenario, seen), *more]):
        return outcome_of(scenario, "passed", [], revision)
    reasons = [*dict.fromkeys(finding.reason.strip() for finding in found)][:MAX_REASONS]
    if scenario.spec and not is_breach(scenario, seen, found):
        why = "the client fails plain too" if seen.usually_stuck else "its rule doesn't cover this"
        reasons.append(f"This doesn't count against the scenario's `{scenario.level}`: {why}.")
        scenario = replace(scenario, level="robustness", spec=None)
    outcome = outcome_of(scenario, "failed", reasons, revision)
    outcome.exchange = exchange(seen.wire)
    return outcome


@dataclass
class Suite:
    """The plain scenario always runs first, and shows which of the others are for this client."""

    runtime: Runtime
    port: int
    command: Sequence[str]
    timeout: float = TIMEOUT_SECONDS
    jobs: int = JOBS

    def __post_init__(self) -> None:
        self.report = ClientReport(name=shlex.join(self.command), command=list(self.command))
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._starting, self._alive = asyncio.Semaphore(cores), asyncio.Semaphore(self.jobs)
        self._runs: dict[str, asyncio.Task[Outcome]] = {}
        self._stuck = False

    async def run(self, scenarios: Sequence[Scenario]) -> AsyncGenerator[Outcome, None]:
        """The outcomes, in the order given. They are also kept in `report`."""
        began = time.monotonic()
        try:
            await self._outcome(PLAIN)
            # Those in which a client may wait go first, so that the waiting overlaps the rest.
            for scenario in sorted(scenarios, key=_is_quick):
                self._outcome(scenario)
            for scenario in scenarios:
                outcome = await self._outcome(scenario)
                self.report.scenarios.append(outcome)
                self.report.seconds = round(time.monotonic() - began, 3)
                yield outcome
        finally:
            for run in self._runs.values():
                run.cancel()
            await asyncio.gather(*self._runs.values(), return_exceptions=True)

    def _outcome(self, scenario: Scenario) -> asyncio.Task[Outcome]:
        if scenario.name not in self._runs:
            self._runs[scenario.name] = asyncio.create_task(self._decide(scenario))
        return self._runs[scenario.name]

    async def _decide(self, scenario: Scenario) -> Outcome:
        if scenario is not PLAIN and (foregone := await self._foregone(scenario)):
            verdict, reason = foregone
            scenario = scenario if verdict == "skipped" else replace(scenario, level="robustness", spec=None)
            return outcome_of(scenario, verdict, [reason], self.report.revision)
        stage = ScenarioServer(scenario)
        client = ClientUnderTest(self.command, stage, self.port, self._starting, self.timeout)
        async with self._alive:
            episode = await run_episode(self.runtime, task_for(scenario), client)
        seen = Seen(stage, episode.changes, client.said, self.report.revision, self._stuck)
        if scenario is PLAIN:
            self._stuck = any(finding.kind == "stuck" for finding in findings(PLAIN, seen))
            self._usual, self._said, self.report.revision = stage, client.said, stage.revision
            self.report.name = str(client.said.about.get("name", self.report.name))[:200]
        outcome = judged(scenario, seen, episode)
        outcome.seconds = client.seconds
        return outcome

    async def _foregone(self, scenario: Scenario) -> tuple[Verdict, str] | None:
        can = self._said.about.get("can")
        if scenario.feature and not (isinstance(can, list) and scenario.feature in can):
            return "skipped", f'The driver doesn\'t list "{scenario.feature}" in what it can do.'
        if reason := out_of_reach(scenario, self._usual):
            return "skipped", reason
        if self._said.timed_out and not self._usual.transcript.entries:
            return "failed", "The client hangs before its first request, so it wasn't run again."
        if scenario.given and (await self._outcome(SCENARIOS[scenario.given])).verdict != "passed":
            return "skipped", f"It is for clients that pass {scenario.given}."
        return None


def _is_quick(scenario: Scenario) -> bool:
    return not scenario.faults and all(use.conduct is answer for use in scenario.uses)
