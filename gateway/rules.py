"""What a task lets its agent do: which tools, how many calls, how many bytes, and what goes wrong."""

import asyncio
from collections import Counter
from typing import Any

from mcpyard import jsonrpc
from mcpyard.faults import Fault
from mcpyard.rules import CallRules, Refusal
from mcpyard.task import Task


def tool_error(text: str) -> dict[str, Any]:
    return {
        "result": {"content": [{"type": "text", "text": text}], "isError": True, "resultType": "complete"}
    }


def refusal_answer(refusal: Refusal) -> dict[str, Any]:
    """Return the `result` or `error` half of the JSON-RPC response to a refused call."""
    if refusal.is_over_budget:
        return tool_error(refusal.message)  # Clients show a tool error to the model.
    return jsonrpc.error(-32602, refusal.message)


class RouteRules(CallRules):
    """The call rules, with what only the gateway adds: faults, and hiding tools from a listing."""

    def __init__(self, task: Task) -> None:
        super().__init__(task.limits, task.tools)
        self.faults = task.faults
        self.exhausted = asyncio.Event()
        self._met: Counter[str | None] = Counter()

    def charge(self, tool: str | None) -> Refusal | None:
        refusal = super().charge(tool)
        if self.is_exhausted:
            self.exhausted.set()
        return refusal

    def faults_due(self, tool: str) -> list[Fault]:
        """Count a call that the limits let through, and give the faults whose turn it is."""
        self._met.update([tool, None])
        return [
            fault
            for fault in self.faults
            if fault.tool in (tool, None) and 0 <= self._met[fault.tool] - fault.call < fault.times
        ]

    def hide_tools(self, message: Any) -> bool:
        """Take the tools that aren't allowed out of a listing, and say whether the message was one."""
        match message:
            case {"result": {"tools": list(listed)} as result} if self.tools is not None:
                result["tools"] = [t for t in listed if isinstance(t, dict) and t.get("name") in self.tools]
                return True
        return False
