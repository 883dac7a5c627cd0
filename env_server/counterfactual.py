"""Replay calls on the seed and on an altered seed, to learn which results depend on the difference."""

import copy
from typing import Any

import apsw

from mcpyard.env_server.deadline import TooSlow
from mcpyard.env_server.state import State
from mcpyard.errors import ToolError


class Counterfactual:
    """Two fresh states that differ only by one SQL statement."""

    def __init__(self, state: State, statement: str) -> None:
        self._actual = state.restarted()
        self._altered = state.restarted()
        self._altered.execute(statement)
        self._altered.skip(-1)  # The statement stands for another seed, so it must not move the clock on.

    def differs(self, tool: str, arguments: dict[str, Any]) -> bool:
        """Make the next call in both states, and return whether its two results differ."""
        # Each tool gets a copy, because it may change the lists that it is given.
        actual = self._actual.call(tool, copy.deepcopy(arguments))
        altered = self._altered.call(tool, copy.deepcopy(arguments))
        return (actual.outcome, actual.text) != (altered.outcome, altered.text)


def statement_failure(state: State, statement: str) -> str | None:
    """Return why a statement can't alter a state's seed, or None if it can."""
    altered = state.restarted()
    try:
        altered.execute(statement)
    except (apsw.Error, ToolError, TooSlow, ValueError, RuntimeError) as error:
        return str(error).rstrip(".") + "."
    return None if altered.changes() else "it changes no row."
