"""An interop run as JUnit XML."""

from collections.abc import Iterable
from pathlib import Path

from mcpyard.files import write_bytes
from mcpyard.reports.interop_results import ScenarioResult
from mcpyard.reports.junit import Case, junit_xml


def save_junit(path: Path, results: Iterable[ScenarioResult]) -> None:
    """Write a test suite for each group, with a test case for each scenario."""
    write_bytes(path, junit_xml(map(_test_case, results)))


def _test_case(result: ScenarioResult) -> Case:
    """Return a scenario's test case. A known failure is skipped, and an unexpected pass fails."""
    status = result.verdict
    message = " ".join(result.reasons)
    detail = ""
    if result.verdict == "failed":
        detail = "\n".join(result.explanation())
    if result.is_known_failure:
        status = "skipped"
    if result.is_unexpected_pass and not result.is_new_failure:
        status = "failed"
        message = f"It passes now. Take it out of the baseline: {', '.join(result.mended)}"
    return Case(result.group, result.scenario, result.seconds, status, message, detail)
