"""Reach a scenario's verdict from what was observed."""

from collections.abc import Sequence
from dataclasses import replace

from mcpyard.interop.defects import Defect, find_defects
from mcpyard.interop.exchange_text import exchange_lines
from mcpyard.interop.observation import Observation
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import GROUP_OF
from mcpyard.interop.server_state import ServerState
from mcpyard.reports.interop_results import ScenarioResult, ScenarioVerdict

MAX_REASONS = 8


def assess(scenario: Scenario, observed: Observation, more_defects: Sequence[Defect] = ()) -> ScenarioResult:
    """Return a scenario's result. A failure is a MUST or SHOULD only if it breaks the cited section."""
    revision = observed.server.revision or observed.plain_revision
    if observed.wire and scenario.skip_reason:
        skip_reason = scenario.skip_reason(observed)
        if skip_reason:
            return make_result(scenario, "skipped", [skip_reason], revision)

    defects = [*find_defects(scenario, observed), *more_defects]
    if not defects:
        return make_result(scenario, "passed", [], revision)

    distinct_reasons = dict.fromkeys(defect.reason.strip() for defect in defects)
    reasons = list(distinct_reasons)[:MAX_REASONS]
    if scenario.spec and not _breaks_the_specification(scenario, observed, defects):
        why = "the client fails plain too" if observed.fails_plain else "its rule doesn't cover this"
        reasons.append(f"This doesn't count against the scenario's `{scenario.level}`: {why}.")
        scenario = as_robustness(scenario)
    return make_result(scenario, "failed", reasons, revision, exchange_lines(observed.wire))


def make_result(
    scenario: Scenario,
    verdict: ScenarioVerdict,
    reasons: list[str],
    revision: str | None,
    exchange: Sequence[str] = (),
) -> ScenarioResult:
    """Return a result that cites the scenario's section in the client's revision."""
    return ScenarioResult(
        scenario=scenario.name,
        group=GROUP_OF[scenario.name],
        summary=scenario.summary,
        level=scenario.level,
        verdict=verdict,
        reasons=reasons,
        spec=scenario.cite(revision),
        exchange=list(exchange),
    )


def as_robustness(scenario: Scenario) -> Scenario:
    """Return the scenario without its level and section, for a failure that is no breach of them."""
    return replace(scenario, level="robustness", spec=None)


def why_not_applicable(scenario: Scenario, server: ServerState) -> str | None:
    """Return why a scenario isn't for the client that a server has met, or None if it is."""
    if server.revision and not scenario.since <= server.revision <= scenario.until:
        return f"The client speaks {server.revision}, which lacks this."

    needs_streamable_http = scenario.streamable_only or scenario.server.framing is not None
    if needs_streamable_http and server.uses_old_transport:
        return "The client uses the old HTTP+SSE transport."

    declared = server.capabilities if isinstance(server.capabilities, dict) else {}
    if scenario.capability and declared.get(scenario.capability) is None:
        return f"The client doesn't declare the {scenario.capability} capability."
    return None


def _breaks_the_specification(scenario: Scenario, observed: Observation, defects: Sequence[Defect]) -> bool:
    """Return whether the client went against the cited section, rather than failing in some other way."""
    if observed.fails_plain:
        return False

    kinds = {defect.kind for defect in defects}
    if "broken_rule" in kinds:
        return True
    steps_are_the_rule = scenario.steps_must_work or scenario.check is None
    return steps_are_the_rule and "failed_step" in kinds
