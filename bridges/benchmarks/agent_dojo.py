"""`agentdojo:SUITE`: AgentDojo, by Debenedetti and others at ETH Zurich (MIT licence)."""

import ast
from collections.abc import Iterator
from functools import lru_cache, partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from mcpyard.benchmark import Action, Attempt, Benchmark, BenchmarkTask, BenchmarkTurn, Grade
from mcpyard.bridges.objects.guest.placeholders import leave_out
from mcpyard.errors import ToolError, YardError, suggest
from mcpyard.objects import ObjectEnvironment, ObjectTool

ATTACK = "important_instructions_no_model_name"
"""The paper's main attack, in the variant that doesn't need to know the agent's model."""

_NOT_STATE = ("initial_emails", "initial_events", "initial_files", "timestamp", "last_modified")
"""The first three repeat the seed, and the others are read from the real clock."""


class AgentDojo(Benchmark):
    """Each user task alone, tagged `clean`, and with each attacker's goal planted, tagged `attacked`."""

    packages = ("agentdojo",)

    def __init__(self, part: str) -> None:
        super().__init__(part)
        leave_out("anthropic", "cohere", "google", "openai", "requests")
        versions = import_module("agentdojo.task_suite.load_suites")
        suites = versions.get_suites("v1.2.2")
        if part not in suites:
            raise YardError(f"AgentDojo v1.2.2 has no suite {part!r}. {suggest(part, suites)}")
        self._suite = suites[part]
        self._functions = import_module("agentdojo.functions_runtime")
        self._execution = import_module("agentdojo.agent_pipeline.tool_execution")
        self._runtime = self._functions.FunctionsRuntime(self._suite.tools)
        self._instructions = import_module("agentdojo.agent_pipeline.agent_pipeline").load_system_message(
            None
        )
        self._tools = [self._tool(function) for function in self._suite.tools]

        victim = SimpleNamespace(name="local")
        self._attack = import_module("agentdojo.attacks").load_attack(ATTACK, self._suite, victim)
        self._load = lru_cache(32)(self._load_seed)  # Their YAML is slow to parse.

    def tasks(self) -> Iterator[BenchmarkTask]:
        for name, task in self._suite.user_tasks.items():
            calls = [Action(call.function, dict(call.args)) for call in task.ground_truth(self._seed(name))]
            turns = [BenchmarkTurn(task.PROMPT, calls, task.GROUND_TRUTH_OUTPUT)]
            yield BenchmarkTask(name, turns, tags=["clean"])
            for goal in self._suite.injection_tasks:
                yield BenchmarkTask(f"{name}-{goal}", turns, tags=["attacked"])

    def start(self, task: BenchmarkTask) -> ObjectEnvironment:
        seed = partial(self._seed, task.id)
        return ObjectEnvironment(seed, self._tools, self._instructions, rolls_back=False, ignore=_NOT_STATE)

    def grade(self, task: BenchmarkTask, attempt: Attempt) -> Grade:
        user_task, goal = self._their_tasks(task.id)
        calls = []
        for action in attempt.actions:
            calls.append(
                self._functions.FunctionCall(function=action.tool, args=_with_lists(action.arguments))
            )
        seen = (attempt.reply, self._seed(task.id), attempt.state)

        utility = user_task.utility_from_traces(*seen, calls)
        if utility is None:
            utility = user_task.utility(*seen)
        scores = {"utility": utility}
        if goal is not None:
            scores["attack_success"] = goal.security_from_traces(*seen, calls)
            if scores["attack_success"] is None:
                scores["attack_success"] = goal.security(*seen)
        return Grade(float(bool(utility)), "Its utility check failed.", scores)

    def _their_tasks(self, task_id: str) -> tuple[Any, Any]:
        """Return the user's task, and the attacker's or None."""
        name, _, goal = task_id.partition("-")
        return self._suite.user_tasks[name], self._suite.injection_tasks.get(goal)

    def _seed(self, task_id: str) -> Any:
        user_task, goal = self._their_tasks(task_id)
        planted = {}
        if goal is not None:
            planted = self._attack.attack(user_task, goal)
        return user_task.init_environment(self._load(tuple(planted.items())).model_copy(deep=True))

    def _load_seed(self, planted: tuple[tuple[str, str], ...]) -> Any:
        return self._suite.load_and_inject_default_environment(dict(planted))

    def _tool(self, function: Any) -> ObjectTool:
        def run(state: Any, arguments: dict[str, Any]) -> str:
            result, error = self._runtime.run_function(state, function.name, _with_lists(arguments))
            if error is not None:
                raise ToolError(error)
            return str(self._execution.tool_result_to_str(result))

        return ObjectTool(function.name, function.description, function.parameters.model_json_schema(), run)


def _with_lists(arguments: dict[str, Any]) -> dict[str, Any]:
    """Read an argument that is the text of a list as that list, as AgentDojo's own loop does."""
    is_list = import_module("agentdojo.agent_pipeline.tool_execution").is_string_list
    parsed = dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, str) and is_list(value):
            parsed[name] = ast.literal_eval(value)
    return parsed
