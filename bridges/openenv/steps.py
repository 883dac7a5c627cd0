"""What OpenEnv calls a step's result: an `observation`, a `reward` and `done`."""

from typing import Any

from mcpyard.calls import Reply
from mcpyard.interfaces import ToolListing
from mcpyard.results import Status
from mcpyard.task import Task

Step = dict[str, Any]


def reset_step(task: Task, listing: ToolListing) -> Step:
    """Return the first step of an episode, which holds the prompt."""
    metadata = {"prompt": task.full_prompt, "task": task.name, "instructions": listing.instructions}
    return _step({"metadata": metadata}, metadata=metadata)


def tools_step(tools: list[dict[str, Any]]) -> Step:
    """Return the step that lists tools, given as MCP describes them."""
    described = [
        {
            "name": tool["name"],
            "description": tool.get("description", ""),
            "input_schema": tool["inputSchema"],
        }
        for tool in tools
    ]
    return _step({"tools": described})


def call_step(tool: str, reply: Reply, listing: ToolListing) -> Step:
    """Return the step for a tool's reply."""
    if reply.failed:
        error = {"error_type": _error_type(tool, reply, listing), "message": reply.text}
        return _step({"tool_name": tool, "result": None, "error": error})
    return _step({"tool_name": tool, "result": _tool_result(reply.text, reply.value), "error": None})


def message_step(tool: str, message: str) -> Step:
    """Return the step in which the user answers the agent, and the episode goes on."""
    observation = {"tool_name": tool, "result": _tool_result(message, {"message": message}), "error": None}
    metadata = {"message": message}
    return _step(observation | {"metadata": metadata}, metadata=metadata)


def final_step(tool: str, status: Status, reward: float | None) -> Step:
    """Return the step with the reward. The reasons would give the expectations away, so it has none.

    An episode that could not be graded has no reward.
    """
    metadata = {"status": status}
    tool_result = _tool_result("The episode has ended.", {"reward": reward, "done": True})
    observation = {"tool_name": tool, "result": tool_result, "error": None, "metadata": metadata}
    return _step(observation, reward=reward, done=True, metadata=metadata)


def _step(observation: dict[str, Any], **more: Any) -> Step:
    return {"observation": observation, "reward": None, "done": False, **more}


def _error_type(tool: str, reply: Reply, listing: ToolListing) -> str:
    """Return OpenEnv's name for the way in which a call failed."""
    is_listed = any(listed["name"] == tool for listed in listing.tools)
    if not is_listed:
        return "tool_not_found"
    if reply.outcome == "protocol_error":
        return "transport_error"
    return "execution_error"


def _tool_result(text: str, value: Any) -> dict[str, Any]:
    """Return a result in FastMCP's shape, which is what OpenEnv's own servers send."""
    content = [{"type": "text", "text": text}]
    return {"content": content, "data": text if value is None else value, "is_error": False}
