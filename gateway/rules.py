"""What a task lets its agent do: which tools, how many calls, how many bytes, and what goes wrong."""

import asyncio
from collections import Counter
from typing import Any

from mcpyard import jsonrpc
from mcpyard.faults import Fault
from mcpyard.rules import CallRules, Refusal
from mcpyard.task import Task


def tool_error(text: str) -> jsonrpc.Json:
    """Return the answer of a tool that failed with this message."""
    content = [{"type": "text", "text": text}]
    return jsonrpc.result({"content": content, "isError": True, "resultType": "complete"})


def refusal_answer(refusal: Refusal) -> jsonrpc.Json:
    """Return the `result` or `error` half of the JSON-RPC response to a refused call."""
    if refusal.is_for_model:
        return tool_error(refusal.message)
    return jsonrpc.error(jsonrpc.INVALID_PARAMS, refusal.message)


class RouteRules(CallRules):
    """The call rules, with what only the gateway adds: faults, and hiding tools from a listing."""

    def __init__(self, task: Task) -> None:
        super().__init__(task.limits, task.tools)
        self.faults = task.faults
        self.exhausted = asyncio.Event()
        self._calls_by_tool: Counter[str | None] = Counter()
        """The key None counts the calls of every tool."""

    def charge(self, tool: str | None) -> Refusal | None:
        refusal = super().charge(tool)
        if self.is_exhausted:
            self.exhausted.set()
        return refusal

    def faults_due(self, tool: str) -> list[Fault]:
        """Count a call that the limits let through, and return the faults whose turn it is."""
        self._calls_by_tool.update([tool, None])

        due = []
        for fault in self.faults:
            watches_tool = fault.tool is None or fault.tool == tool
            number = self._calls_by_tool[fault.tool]
            if watches_tool and fault.call <= number < fault.call + fault.times:
                due.append(fault)
        return due

    def hide_tools(self, message: jsonrpc.Json) -> bool:
        """Make a listing hold the tools that the agent has now, and return whether the message was edited."""
        if self.tools is None:
            return False

        match message:
            case {"result": {"tools": list(listed)} as result}:
                result["tools"] = [tool for tool in listed if self._may_list(tool)]
                if not result.get("nextCursor"):
                    result["tools"] += self.added_tools
                return True
        return False

    def _may_list(self, tool: Any) -> bool:
        return isinstance(tool, dict) and self.allows(tool.get("name"))
