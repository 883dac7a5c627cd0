"""Run an agent against an MCP environment in separate sandboxes, and grade what it changed."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcpyard.calls import Call, Reply
    from mcpyard.changes import Change
    from mcpyard.env_server.context import Context
    from mcpyard.env_server.environment import Environment
    from mcpyard.env_server.episode import Episode
    from mcpyard.env_server.starting_state import starting_state
    from mcpyard.errors import InputError, McpyardError, ScriptError, ToolError, YardError
    from mcpyard.families import family
    from mcpyard.reports.run_recorder import RunRecorder
    from mcpyard.results import Result
    from mcpyard.runner.job import run_job
    from mcpyard.task import Task
    from mcpyard.task_files import load_task, load_tasks
    from mcpyard.task_set import TaskSet
    from mcpyard.verdict import Check, Evidence, Verdict

__version__ = "0.2.0"
__all__ = [
    "Call",
    "Change",
    "Check",
    "Context",
    "Environment",
    "Episode",
    "Evidence",
    "InputError",
    "McpyardError",
    "Reply",
    "Result",
    "RunRecorder",
    "ScriptError",
    "Task",
    "TaskSet",
    "ToolError",
    "Verdict",
    "YardError",
    "family",
    "load_task",
    "load_tasks",
    "run_job",
    "starting_state",
]
# A sandbox holds only some of the subpackages, and `import *` must work there too.
if not TYPE_CHECKING and find_spec("mcpyard.reports") is None:
    __all__.remove("RunRecorder")
if not TYPE_CHECKING and find_spec("mcpyard.runner") is None:
    __all__.remove("Episode")
    __all__.remove("run_job")
    __all__.remove("starting_state")

# Names load on first use: a sandbox holds only part of the package, and `--help` needs none of it.
_HOMES = {
    "Call": "calls",
    "Change": "changes",
    "Check": "verdict",
    "Context": "env_server.context",
    "Environment": "env_server.environment",
    "Episode": "env_server.episode",
    "Evidence": "verdict",
    "InputError": "errors",
    "McpyardError": "errors",
    "Reply": "calls",
    "Result": "results",
    "RunRecorder": "reports.run_recorder",
    "ScriptError": "errors",
    "Task": "task",
    "TaskSet": "task_set",
    "ToolError": "errors",
    "Verdict": "verdict",
    "YardError": "errors",
    "family": "families",
    "load_task": "task_files",
    "load_tasks": "task_files",
    "run_job": "runner.job",
    "starting_state": "env_server.starting_state",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mcpyard' has no attribute {name!r}")
    return getattr(import_module(f"mcpyard.{_HOMES[name]}"), name)
