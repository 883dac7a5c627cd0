"""Count an audit's findings, and save the scripts that repeat them."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from mcpyard.authoring.audit_findings import AuditFinding, FindingKind
from mcpyard.authoring.holes import CheckReport
from mcpyard.bridges.objects.task_keys import NO_MODEL
from mcpyard.files import write_bytes, writing
from mcpyard.object_sources import BenchmarkSource


def count_findings(reports: Sequence[CheckReport]) -> dict[FindingKind, int]:
    """Return how many tasks have each kind of finding that any has."""
    counts = dict.fromkeys(FindingKind, 0)
    for report in reports:
        for kind in {finding.kind for finding in _findings(report)}:
            counts[kind] += 1
    return {kind: count for kind, count in counts.items() if count}


def save_scripts(reports: Sequence[CheckReport], folder: Path) -> str:
    """Write each finding's script to `folder/TASK/FINDING.json`. Return the command that runs the first."""
    commands = []
    for report in reports:
        source = report.task.environment
        for finding in _findings(report):
            assert isinstance(source, BenchmarkSource)
            name = re.sub(r"[^\w.+-]", "_", finding.name.replace(":", "-"))[:100]
            path = folder / report.task.name / f"{name}.json"
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, json.dumps(finding.script, indent=2).encode())

            command = ["mcpyard", "run", f"{source.benchmark}:{source.task}"]
            command += ["--python", str(source.interpreter(report.task.folder)), "--agent", f"script:{path}"]
            if report.task.user is not None:
                command += ["--user-model", NO_MODEL]
            commands.append(command)
    return shlex.join(commands[0])


def _findings(report: CheckReport) -> list[AuditFinding]:
    return [each for each in (*report.holes, *report.notes) if isinstance(each, AuditFinding)]
