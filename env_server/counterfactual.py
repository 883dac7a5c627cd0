"""Replay calls on the seed and on an altered seed, to learn which results depend on the difference."""

import copy
from typing import Any

import apsw

from mcpyard.deadline import TooSlow
from mcpyard.env_server.state import State
from mcpyard.errors import ToolError


class Counterfactual:
    """Fresh states of one seed: as it is, as an SQL statement alters it, and as it is again for a control."""

    def __init__(self, state: State, statement: str) -> None:
        self._actual = state.restarted()
        self._control = state.restarted()
        self._altered = state.restarted()
        self._altered.execute(statement)
        self._altered.skip(-1)  # The statement stands for another seed, so it must not move the clock on.

    def differs(self, tool: str, arguments: dict[str, Any]) -> bool:
        """Make the next call in each state, and return whether the statement has changed its result.

        A result that differs in the control too, such as a connection's counter, says nothing of the seed.
        """
        actual = _result(self._actual, tool, arguments)
        altered = _result(self._altered, tool, arguments)
        control = _result(self._control, tool, arguments)
        return altered != actual and control == actual


def _result(state: State, tool: str, arguments: dict[str, Any]) -> tuple[str, str]:
    """Return what a call shows its caller. The tool gets a copy of the arguments, which it may change."""
    reply = state.call(tool, copy.deepcopy(arguments))
    return reply.outcome, reply.text


def statement_failure(state: State, statement: str) -> str | None:
    """Return why a statement can't alter a state's seed, or None if it can."""
    altered = state.restarted()
    try:
        altered.execute(statement)
    except (apsw.Error, ToolError, TooSlow, ValueError, RuntimeError) as error:
        return str(error).rstrip(".") + "."
    return None if altered.changes() else "it changes no row."
