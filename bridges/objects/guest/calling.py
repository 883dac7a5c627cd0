"""Call the tools of an `ObjectEnvironment` on one episode's state."""

import copy
import json
import traceback
from functools import lru_cache
from typing import Any

from mcpyard.bridges.objects.guest.paths import as_json
from mcpyard.bridges.objects.guest.state import ObjectState
from mcpyard.calls import Reply
from mcpyard.deadline import Timer, TooSlow
from mcpyard.errors import ToolError, printable
from mcpyard.objects import ObjectEnvironment, ObjectTool, as_object_tool

_TRACEBACK_FRAMES = 6
_TRACEBACK_LENGTH = 4000


class _ResultTooLarge(Exception):
    """This is no `ToolError`, because the call is undone whatever the environment's rule."""


@lru_cache(64)
def tools_of(environment: ObjectEnvironment) -> dict[str, ObjectTool]:
    """Return an environment's tools by name."""
    tools = {}
    for tool in map(as_object_tool, environment.tools):
        if tool.name in tools:
            raise ValueError(f"Two tools are called {tool.name!r}.")
        tools[tool.name] = tool
    return tools


def describe_tool(tool: ObjectTool) -> dict[str, Any]:
    """Return a tool as `tools/list` describes it."""
    described = {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}
    if tool.read_only:
        described["annotations"] = {"readOnlyHint": True}
    return described


def call_tool(state: ObjectState, name: str, arguments: dict[str, Any], limits: dict[str, Any]) -> Reply:
    """Run a tool within a task's limits. Nothing that a tool does ends the episode."""
    environment = state.environment
    tool = tools_of(environment).get(name)
    if tool is None:
        return Reply(printable(f"Unknown tool: {name}"), outcome="tool_error")

    def work(root: Any) -> Reply:
        timer = Timer(limits["call_seconds"], "the tool")
        reply = timer.run(lambda: _as_reply(tool.run(root, copy.deepcopy(arguments))))
        size = len(json.dumps(reply.as_result(), ensure_ascii=False, allow_nan=False).encode())
        if size > limits["result_bytes"]:
            raise _ResultTooLarge(f"The result is larger than {limits['result_bytes']} bytes. Ask for less.")
        return reply

    try:
        reply = state.run(work, keep_after=() if environment.rolls_back else (ToolError,))
    except (ToolError, _ResultTooLarge) as refusal:
        reply = Reply(printable(str(refusal)), outcome="tool_error")
    except (Exception, SystemExit, TooSlow) as bug:
        trace = "".join(traceback.format_exception(bug, limit=-_TRACEBACK_FRAMES))
        text = f"{name} failed inside the server. Nothing was changed."
        reply = Reply(text, bug=printable(trace[-_TRACEBACK_LENGTH:]), outcome="tool_error")
    reply.changes = state.last_changes
    return reply


def _as_reply(result: Any) -> Reply:
    """Text is sent as it is. Any other result is JSON, and an object is structured content too."""
    if isinstance(result, str):
        return Reply(result)
    value = as_json(result)
    text = json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        return Reply(text, value)
    return Reply(text)
