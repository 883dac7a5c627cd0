"""An episode's record in the form that a benchmark's grader is given."""

from typing import Any

from mcpyard.task import Task
from mcpyard.verdict import Evidence


def record_of(task: Task, evidence: Evidence) -> list[list[dict[str, Any]]]:
    """Return each turn's messages and calls. A call that never ran, or that crashed, is left out."""
    executed = [call for call in evidence.calls if call.step is not None and not call.bug]
    executed.sort(key=lambda call: call.step or 0)
    calls = [{"tool": call.tool, "arguments": call.arguments} for call in executed]
    return [[{"by": "user", "text": task.full_prompt}, *calls, {"by": "agent", "text": evidence.reply}]]
