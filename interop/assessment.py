"""Reach a scenario's verdict from what was observed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

from mcpyard.interop.defects import Defect, find_defects
from mcpyard.interop.exchange_text import exchange_lines
from mcpyard.interop.observation import Observation
from mcpyard.interop.responder import object_at
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import GROUP_OF
from mcpyard.interop.server_state import ServerState
from mcpyard.interop.sessions import without_throwaway_sessions
from mcpyard.reports.interop_results import Level, ScenarioResult, ScenarioVerdict

MAX_REASONS = 8
_VERDICTS_WORST_FIRST = ("failed", "passed", "skipped")


def assess(scenario: Scenario, observed: Observation, more_defects: Sequence[Defect] = ()) -> ScenarioResult:
    """Return a scenario's result. A failure is a MUST or SHOULD only if it breaks the cited section."""
    judged = replace(observed, wire=without_throwaway_sessions(observed.wire))
    result = _assess(scenario, judged, more_defects)
    exchange = exchange_lines(observed.wire) if result.verdict == "failed" else []
    return result.model_copy(update={"exchange": exchange, "seconds": observed.output.seconds})


def combine(results: Mapping[str | None, ScenarioResult]) -> ScenarioResult:
    """Return one result for a scenario's results by revision: the worst, with the reasons of each failure."""
    worst = min(results.values(), key=_rank)
    verdicts = {revision: result.verdict for revision, result in results.items() if revision is not None}
    seconds = round(sum(result.seconds for result in results.values()), 3)

    reasons = worst.reasons
    if worst.verdict == "failed" and len(results) > 1:
        reasons = []
        for revision, result in results.items():
            if result.verdict == "failed":
                reasons += [f"In {revision}: {reason}" for reason in result.reasons]
    return worst.model_copy(update={"revisions": verdicts, "reasons": reasons, "seconds": seconds})


def _rank(result: ScenarioResult) -> tuple[int, int]:
    return _VERDICTS_WORST_FIRST.index(result.verdict), get_args(Level).index(result.level)


def _assess(scenario: Scenario, observed: Observation, more_defects: Sequence[Defect]) -> ScenarioResult:
    revision = observed.server.revision or observed.plain_revision
    scenario = scenario.at_level_of(revision)
    skip_reason = _skip_reason(scenario, observed)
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
        scenario = scenario.as_robustness()
    return make_result(scenario, "failed", reasons, revision)


def _skip_reason(scenario: Scenario, observed: Observation) -> str | None:
    """Return why there is nothing to judge in a run."""
    server = observed.server
    if server.work_began and not scenario.sets_revisions and not scenario.exists_in(str(server.revision)):
        return f"The client used {server.revision} here, which lacks this."
    if observed.wire and scenario.skip_reason:
        return scenario.skip_reason(observed)
    return None


def make_result(
    scenario: Scenario, verdict: ScenarioVerdict, reasons: list[str], revision: str | None
) -> ScenarioResult:
    """Return a result with the scenario's level and section in the client's revision."""
    scenario = scenario.at_level_of(revision)
    return ScenarioResult(
        scenario=scenario.name,
        group=GROUP_OF[scenario.name],
        summary=scenario.summary,
        level=scenario.level,
        verdict=verdict,
        reasons=reasons,
        spec=scenario.cite(revision),
    )


def why_not_applicable(scenario: Scenario, server: ServerState) -> str | None:
    """Return why a scenario isn't for the client that a server has met, or None if it is."""
    if server.revision and not scenario.exists_in(server.revision):
        return f"The client speaks {server.revision}, which lacks this."

    needs_streamable_http = scenario.streamable_only or scenario.server.framing is not None
    if needs_streamable_http and server.uses_old_transport:
        return "The client uses the old HTTP+SSE transport."

    if lacks_capability(scenario, server):
        return f"The client doesn't declare the {scenario.capability} capability."
    return None


def lacks_capability(scenario: Scenario, server: ServerState) -> bool:
    """Return whether the scenario needs a capability or an extension that the client didn't declare."""
    if scenario.capability is None:
        return False
    declared = server.capabilities if isinstance(server.capabilities, dict) else {}
    declared = declared | object_at(declared, "extensions")
    return declared.get(scenario.capability) is None


def _breaks_the_specification(scenario: Scenario, observed: Observation, defects: Sequence[Defect]) -> bool:
    """Return whether the client went against the cited section, rather than failing in some other way."""
    if observed.fails_plain:
        return False

    kinds = {defect.kind for defect in defects}
    if "broken_rule" in kinds:
        return True
    steps_are_the_rule = scenario.steps_must_work or scenario.check is None
    return steps_are_the_rule and "failed_step" in kinds
