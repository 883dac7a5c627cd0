"""What a task offers to a model, which is known without starting an episode."""

from typing import Any

from mcpyard.agent.model_prompt import INSTRUCTIONS
from mcpyard.env_server.template import task_template
from mcpyard.errors import InputError, Mistake, Problem
from mcpyard.task import Task
from mcpyard.tool_schemas import function_tool
from mcpyard.transcript import WAIT_LISTING


def check_playable(task: Task) -> None:
    """Raise `InputError` for a task that would not be the same task in this process."""
    fix = "Leave it out, or serve it with `mcpyard serve --openenv`."
    if task.own_environment is None:
        what = "only a single native environment can run in a trainer's process."
        raise task.error([Mistake(("environment",), what, fix)])
    if task.faults:
        what = "the gateway makes faults, and a trainer's process has none."
        raise task.error([Mistake(("faults",), what, fix)])


def raise_together(problems: list[Problem]) -> None:
    """Raise the first few problems, if there are any. Each instance of a family may have the same."""
    if problems:
        raise InputError(*problems[:20])


def system_message(task: Task) -> str:
    """Return the system message that `--agent model:` would send."""
    instructions = task_template(task).state.environment.instructions
    return f"{INSTRUCTIONS}\n\n{instructions or ''}".strip()


def tools_by_turn(task: Task) -> list[list[dict[str, Any]]]:
    """Return the agent's tools in each turn, as functions of the chat API."""
    known = task_template(task).state.environment.catalog.tools
    turns = []
    for number in range(len(task.turn) + 1):
        tools = [known[name] for name in task.tools_in_turn(number, known)]
        if task.wait:
            tools.append(WAIT_LISTING)
        turns.append([function_tool(tool) for tool in tools])
    return turns
