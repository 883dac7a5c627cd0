"""Which calls a task lets its agent make. The gateway and the in-process `Episode` both apply these rules."""

from typing import Any, NamedTuple

from mcpyard.task import Limits

GRACE_CALLS = 10
"""An agent that is out of calls may still reply. After this many more tries it is stopped."""
_OVER = "The conversation is over."


class Refusal(NamedTuple):
    """Why a call may not go on."""

    reason: str
    """For the record."""
    message: str
    """For the agent."""
    is_for_model: bool
    """Whether it comes as a tool's error, which clients show to the model."""


class CallRules:
    """One episode's budget of calls, and its list of allowed tools."""

    added_tools: tuple[dict[str, Any], ...] = ()
    """The tools that a conversation adds to the environment's, as `tools/list` describes them."""
    is_over = False
    """Whether the conversation has ended."""

    def __init__(self, limits: Limits, tools: list[str] | None = None) -> None:
        self.limits = limits
        self.tools = tools
        self.used = 0
        self.went_over_budget = False

    @property
    def is_exhausted(self) -> bool:
        """Whether the grace calls are used up too. Later calls are not even recorded."""
        return self.used > self.limits.calls + GRACE_CALLS

    def allows(self, tool: str | None) -> bool:
        """Return whether the agent may see and call a tool."""
        return self.tools is None or tool in self.tools

    def charge(self, tool: str | None) -> Refusal | None:
        """Count a call, and return why it is refused, if it is. An unreadable call has no tool."""
        self.used += 1
        if self.used > self.limits.calls:
            self.went_over_budget = True
            reason = self.limits.budget_refusal
            return Refusal(reason, reason, is_for_model=True)
        if self.is_over:
            return Refusal(_OVER, _OVER, is_for_model=True)
        if not self.allows(tool):
            message = f"Unknown tool: {tool!s:.200}"
            return Refusal("The task doesn't allow this tool.", message, is_for_model=False)
        return None

    def refund(self) -> None:
        """Take back the count of a call that the server answered with a question, and that will go on."""
        self.used -= 1
