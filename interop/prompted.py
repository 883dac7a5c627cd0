"""A scenario for a client that takes a prompt and no plan, such as an editor or a chat app.

Such a client prints no results. It shows that they reached it by sending their receipts to the tool `report`.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from mcpyard.errors import InputError, Problem, suggest
from mcpyard.interop.assessment import assess, make_result, why_not_applicable
from mcpyard.interop.defects import Defect
from mcpyard.interop.observation import Observation
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenario_episode import OpenScenario, open_scenario
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.interop.serving import ServeListener, ServeSettings, catch_interrupts
from mcpyard.interop.steps import CallStep
from mcpyard.jsonrpc import Json
from mcpyard.reports.interop_results import ScenarioResult
from mcpyard.waiting import race

_FEATURES_WITHOUT_A_DRIVER = {"sse", "token", "oauth"}
_REPORT = CallStep(
    "report", {}, schema={"properties": {"receipts": {"type": "string"}}, "required": ["receipts"]}
)


async def serve_scenario(name: str, settings: ServeSettings, listener: ServeListener) -> ScenarioResult:
    """Hold an episode of a scenario open until Ctrl-C, and return the verdict on the client that used it."""
    scenario = _find_scenario(name)
    with_report = replace(scenario, steps=[*scenario.steps, _REPORT])
    on_call = partial(listener.call, scenario.name)

    runtime = await settings.runtime(listener)
    async with runtime, open_scenario(runtime, with_report, _prompt(scenario), on_call) as opened:
        interrupted = catch_interrupts()
        listener.ready(opened.episode.task, _server_entry(opened))
        await race(interrupted.wait(), opened.episode.until_over())
        changes = await opened.finish()

    if opened.server.work_began:
        mismatch = why_not_applicable(scenario, opened.server)
        if mismatch:
            return make_result(scenario, "skipped", [mismatch], opened.server.revision)

    observed = Observation(opened.server, opened.wire_log.entries, changes, has_driver=False)
    return assess(scenario, observed, list(_check_receipts(scenario, observed)))


def _find_scenario(name: str) -> Scenario:
    """Return a scenario that works without a driver, or raise `InputError`."""
    scenario = SCENARIOS.get(name)
    if scenario is None:
        raise InputError(Problem(f"There is no scenario {name!r}.", suggest(name, SCENARIOS)))
    if not _FEATURES_WITHOUT_A_DRIVER.issuperset(scenario.features):
        what = f"The scenario {name} needs a client that follows a plan."
        raise InputError(Problem(what, "Run it with `mcpyard interop`."))
    return scenario


def _prompt(scenario: Scenario) -> str:
    steps = [f"Call the tool {step.tool} with {json.dumps(step.arguments)}." for step in scenario.call_steps]
    steps.append("Call the tool report with every receipt-... code that you were given, if any.")

    lines = ["Do each step once, with exactly these arguments, and go on if one fails."]
    lines += [f"{number}. {step}" for number, step in enumerate(steps, start=1)]
    return "\n".join(lines)


def _server_entry(opened: OpenScenario) -> Json:
    """Return the entry for the scenario's server in a client's MCP settings."""
    entry: Json = {"type": "http", "url": opened.url}
    if "sse" in opened.scenario.features:
        entry["type"] = "sse"
    if opened.server.bearer_token:
        entry["headers"] = {"Authorization": f"Bearer {opened.server.bearer_token}"}
    return entry


def _check_receipts(scenario: Scenario, observed: Observation) -> Iterator[Defect]:
    """Check that the report has the receipt of each call that must work, and of none that must fail."""
    reports = observed.stored(_REPORT.tool)
    if not reports:
        if any(step.expect != "error" for step in scenario.call_steps):
            yield Defect(
                "Expected a last call, of the tool report, and none reached the store.", "failed_step"
            )
        return

    reported_text = json.dumps(reports)
    for step in scenario.call_steps:
        came_back = observed.server.receipts[step.tool] in reported_text
        if step.expect == "result" and step.receipt_in and not came_back:
            reason = f"Expected the receipt of {step.tool:.40} in the report, and it isn't there."
            yield Defect(reason, "failed_step")
        elif step.expect == "error" and came_back:
            yield Defect(
                f"Expected {step.tool:.40} to fail, and its receipt is in the report.", "failed_step"
            )
