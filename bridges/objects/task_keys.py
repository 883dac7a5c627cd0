"""Write a benchmark's task in the keys of one of ours."""

from typing import Any

from mcpyard.benchmark import Action, BenchmarkTask, BenchmarkUser
from mcpyard.transcript import MESSAGE_TOOL

NO_MODEL = "none"
"""As the user's model, this leaves only the stand-in."""
SECONDS = 1800
"""None of the benchmarks limits the agent's time, and a conversation can be long."""
MAX_USER_MESSAGES = 100


def task_keys(task: BenchmarkTask, user_model: str | None) -> dict[str, Any]:
    """Return the keys for a task's messages, its user and its reference solution."""
    facts: list[dict[str, Any]] = []
    turns = []
    for turn in task.turns:
        steps = [_solution_step(action, facts) for action in turn.calls]
        turns.append({"say": turn.say, "solution": steps, "solution_reply": turn.reply})

    first, *later = turns
    keys = {"prompt": first.pop("say"), "tags": list(task.tags), "limits": {"seconds": SECONDS}, **first}
    if later:
        keys["turn"] = later
    if task.user is not None:
        keys["user"] = _user_keys(task.user, user_model or task.user.model) | {"fact": facts}
    return keys


def _user_keys(user: BenchmarkUser, model: str) -> dict[str, Any]:
    keys: dict[str, Any] = {"tools": list(user.tools)}
    if model != NO_MODEL:
        keys |= {"model": model, "brief": user.instructions, "stop": list(user.stop_markers)}
        keys["max_messages"] = MAX_USER_MESSAGES
    return keys


def _solution_step(action: Action, facts: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the step for a reference call. For one of the user's, add to `facts` what the step asks for.

    The facts are the stand-in for the user's model. It makes a call only when it is asked for that by name.
    """
    # Some reference calls fail in their own benchmark, which goes on.
    step = {
        "tool": action.tool,
        "arguments": {"$literal": action.arguments},
        "may_fail": True,
        "all_pages": False,
    }
    if action.by == "agent":
        return step

    name = f"step{len(facts) + 1}"
    facts.append({"name": name, "asked": [name], "do": [step], "say": "Done."})
    return {"tool": MESSAGE_TOOL, "arguments": {"message": f"Please do {name}: {action.tool}."}}
