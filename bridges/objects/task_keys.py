"""Write a benchmark's task in the keys of one of ours."""

from typing import Any

from mcpyard.benchmark import Action, BenchmarkTask


def task_keys(task: BenchmarkTask, user_model: str | None) -> dict[str, Any]:
    """Return the keys for a task's messages, its user and its reference solution."""
    [first] = task.turns
    return {
        "prompt": first.say,
        "tags": list(task.tags),
        "solution": [_step(action) for action in first.calls],
        "solution_reply": first.reply,
    }


def _step(action: Action) -> dict[str, Any]:
    """Return a reference call as a step. Some of them fail in their own benchmark, which goes on."""
    arguments = {"$literal": action.arguments}
    return {"tool": action.tool, "arguments": arguments, "may_fail": True, "all_pages": False}
