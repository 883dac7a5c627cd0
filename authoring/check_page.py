"""The report of `check` as one HTML page, with the run that shows each hole."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcpyard.authoring.audit_findings import AuditFinding
from mcpyard.authoring.holes import CheckReport, Hole
from mcpyard.reports.exports import write_export
from mcpyard.reports.viewer.episode_data import detail
from mcpyard.reports.viewer.page import check_page
from mcpyard.reports.viewer.values import Json, as_text


def export_check_page(reports: Sequence[CheckReport], file: Path) -> None:
    """Write the page. The tasks that did not pass come first."""
    tasks = []
    details: list[tuple[CheckReport, Hole]] = []
    for report in sorted(reports, key=lambda report: report.status == "passed"):
        findings = []
        for kind, name, hole in _findings(report):
            findings.append({"kind": kind, "name": name, "position": len(details)})
            details.append((report, hole))
        tasks.append(_task(report) | {"findings": findings})

    write_export(file, check_page(tasks, (_details(report, hole) for report, hole in details)))


def _findings(report: CheckReport) -> Iterator[tuple[str, str, Hole]]:
    """Yield each hole and note with its kind, and a name that no other of the task has."""
    seen: Counter[str] = Counter()
    for kind, holes in (("hole", report.holes), ("note", report.notes), ("accepted", report.accepted)):
        for hole in holes:
            seen[hole.name] += 1
            name = hole.name
            if seen[name] > 1:
                name = f"{name} ({seen[name]})"
            yield kind, name, hole


def _task(report: CheckReport) -> Json:
    line = report.line()
    shown = {key: line[key] for key in ("status", "killed", "reorderings", "untried", "sampled")}
    prompt = as_text(report.task.full_prompt, 2000)
    return shown | {"name": report.task.name, "prompt": prompt, "error": report.error}


def _details(report: CheckReport, hole: Hole) -> Json:
    script = None
    if isinstance(hole, AuditFinding):
        script = as_text(json.dumps(hole.script, indent=2, ensure_ascii=False))
    return {
        "place": report.place_of(hole),
        "what": hole.what.rstrip(),
        "fix": hole.fix,
        "expectation": hole.expectation,
        "script": script,
        "run": detail(hole.run) if hole.run else None,
    }
