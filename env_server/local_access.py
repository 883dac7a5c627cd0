"""What checks, users and events may do with a state in this process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcpyard.calls import Call, Reply
from mcpyard.catalog import Catalog
from mcpyard.checks import PythonCheck
from mcpyard.conversation_keys import UserFunction, UserKeys
from mcpyard.env_server.counterfactual import Counterfactual
from mcpyard.env_server.model_user import ask_model_blocking
from mcpyard.env_server.python_checks import run_check
from mcpyard.env_server.state import State
from mcpyard.model_log import Message
from mcpyard.rules import CallRules
from mcpyard.task import Task
from mcpyard.verdict import Evidence, Finding


@dataclass(frozen=True)
class LocalInspector:
    """An `Inspector` that runs the task's SQL and Python in this process."""

    task: Task
    state: State

    def query(self, sql: str) -> Finding:
        return self.state.query(sql)

    def run_check(self, check: PythonCheck, evidence: Evidence) -> Finding:
        file = str(self.task.folder / check.file)
        seconds = self.task.limits.check_seconds
        is_user = isinstance(check, UserFunction)
        return run_check(file, check.function, check.query, evidence.as_json(), seconds, is_user)

    def counterfactual(self, statement: str) -> Callable[[Call], bool]:
        counterfactual = Counterfactual(self.state, statement)
        return lambda call: counterfactual.differs(call.tool, call.arguments)


@dataclass(frozen=True)
class LocalEpisodeAccess:
    """The `EpisodeAccess` of an `Episode`."""

    calls: list[Call]
    rules: CallRules
    catalog: Catalog
    inspector: LocalInspector

    def call_aside(self, tool: str, arguments: dict[str, Any]) -> Reply:
        return self.inspector.state.call(tool, arguments)

    def ask_model(self, keys: UserKeys, messages: list[Any], tools: list[Any]) -> Message:
        return ask_model_blocking(keys, messages, tools)
