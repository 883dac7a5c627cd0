"""`tau2:DOMAIN`: τ²-bench, by Barres and others at Sierra (MIT licence)."""

import hashlib
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from itertools import groupby
from typing import Any

from mcpyard.benchmark import (
    JUDGE_LEFT_OUT,
    Action,
    Attempt,
    Benchmark,
    BenchmarkTask,
    BenchmarkTurn,
    BenchmarkUser,
    Grade,
    Speech,
)
from mcpyard.bridges.objects.guest.placeholders import leave_out
from mcpyard.bridges.objects.guest.state import ObjectState
from mcpyard.changes import state_hash
from mcpyard.errors import ToolError, YardError, suggest
from mcpyard.objects import ObjectEnvironment, ObjectTool

DOMAINS = ("retail", "airline", "telecom")
GREETING = "Hello."
"""The first message. The model user says what it wants once the agent has answered."""
_COPIES = "mcpyard"
"""The domain under which their evaluator finds our copies of the environment."""
_UNCLEAN_ENDINGS = {
    "too_many_errors": "As many calls failed as τ² allows.",
    "max_steps": "The conversation took as many steps as τ² allows.",
    "agent_error": "The agent stopped before the user had ended the conversation.",
}


class Tau2(Benchmark):
    """The tasks of a domain's base split. A model plays the user, who in telecom has tools too."""

    packages = ("tau2",)

    def __init__(self, part: str) -> None:
        super().__init__(part)
        if part not in DOMAINS:
            raise YardError(f"there is no adapter for the domain {part!r}. {suggest(part, DOMAINS)}")
        import_module("loguru").logger.remove()
        leave_out("litellm", "pandas")
        registry = import_module("tau2.registry").registry
        self.data_folders = [str(import_module("tau2.utils").DATA_DIR)]
        self._messages = import_module("tau2.data_model.message")
        self._tasks = {task.id: task for task in registry.get_tasks_loader(part)()}
        self._splits = registry.get_task_splits_loader(part)()
        self._construct = registry.get_env_constructor(part)

        theirs = self._construct()
        self._user_tools = theirs.get_user_tools() if theirs.user_tools is not None else []
        self._tools = [self._tool(theirs.tools, tool, "assistant") for tool in theirs.get_tools()]
        self._tools += [self._tool(theirs.user_tools, tool, "user") for tool in self._user_tools]
        agent = import_module("tau2.agent.llm_agent")
        self._instructions = agent.SYSTEM_PROMPT.format(
            agent_instruction=agent.AGENT_INSTRUCTION, domain_policy=theirs.get_policy()
        )
        self._unchanged = self._environment(lambda: theirs)
        idle_histories: set[str] = set()
        registry.register_domain(lambda **_: EnvironmentCopy(self._unchanged, idle_histories), _COPIES)

    def tasks(self) -> Iterator[BenchmarkTask]:
        for name, task in self._tasks.items():
            criteria = task.evaluation_criteria
            calls = []
            for action in criteria.actions or ():
                calls.append(
                    Action(action.name, action.arguments, "user" if action.requestor == "user" else "agent")
                )
            reply = " ".join(["Done.", *(criteria.communicate_info or ())])
            tags = [split for split in ("train", "test") if name in self._splits.get(split, ())]
            if (
                any(basis.name == "NL_ASSERTION" for basis in criteria.reward_basis)
                and criteria.nl_assertions
            ):
                tags.append(JUDGE_LEFT_OUT)
            yield BenchmarkTask(name, [BenchmarkTurn(GREETING, calls, reply)], self._user(task), tags)

    def start(self, task: BenchmarkTask) -> ObjectEnvironment:
        initial = self._tasks[task.id].initial_state
        if initial is None:
            return self._unchanged
        if initial.message_history:
            raise YardError(f"the task {task.id} starts in the middle of a conversation, which we can't do.")

        def make_state() -> Any:
            theirs = self._construct()
            theirs.set_state(initial.initialization_data, initial.initialization_actions, [])
            return theirs

        return self._environment(make_state)

    def grade(self, task: BenchmarkTask, attempt: Attempt) -> Grade:
        messages = []
        for number, event in enumerate(attempt.events):
            messages += self._as_messages(str(number), event)
        ending = _termination_reason(attempt)
        simulation = import_module("tau2.data_model.simulation").SimulationRun(
            id="",
            task_id=task.id,
            start_time="",
            end_time="",
            duration=0,
            termination_reason=ending,
            messages=messages,
        )

        evaluator = import_module("tau2.evaluator.evaluator")
        theirs = _without_judge(self._tasks[task.id])
        found = evaluator.evaluate_simulation(
            simulation, theirs, evaluator.EvaluationType.ALL, False, _COPIES
        )
        if ending != "user_stop":
            return Grade(found.reward, _UNCLEAN_ENDINGS[ending])
        failed = [part.name for part, reward in (found.reward_breakdown or {}).items() if reward < 1]
        return Grade(found.reward, f"These parts of its reward are 0: {', '.join(failed)}.")

    def _environment(self, make_state: Any) -> ObjectEnvironment:
        return ObjectEnvironment(
            make_state, self._tools, self._instructions, rolls_back=False, ignore=["policy"]
        )

    def _user(self, task: Any) -> BenchmarkUser:
        users = import_module("tau2.user.user_simulator")
        model = import_module("tau2.config").DEFAULT_LLM_USER
        simulator = users.UserSimulator(
            tools=self._user_tools or None, instructions=str(task.user_scenario), llm=model
        )
        markers = [users.STOP, users.TRANSFER, users.OUT_OF_SCOPE]
        return BenchmarkUser(
            model, simulator.system_prompt, markers, [tool.name for tool in self._user_tools]
        )

    def _tool(self, toolkit: Any, tool: Any, requestor: str) -> ObjectTool:
        def run(theirs: Any, arguments: dict[str, Any]) -> str:
            call = self._messages.ToolCall(id="", name=tool.name, arguments=arguments, requestor=requestor)
            response = theirs.get_response(call)
            if response.error:
                raise ToolError(response.content)
            return str(response.content)

        function = tool.openai_schema["function"]
        read_only = toolkit.tool_type(tool.name).name == "READ"
        return ObjectTool(tool.name, function["description"], function["parameters"], run, read_only)

    def _as_messages(self, call_id: str, event: Action | Speech) -> list[Any]:
        role = "user" if event.by == "user" else "assistant"
        message = self._messages.UserMessage if event.by == "user" else self._messages.AssistantMessage
        if isinstance(event, Speech):
            return [message(role=role, content=event.text)]

        call = self._messages.ToolCall(id=call_id, name=event.tool, arguments=event.arguments, requestor=role)
        answer = self._messages.ToolMessage(
            id=call_id, role="tool", content=event.result, requestor=role, error=event.failed
        )
        return [message(role=role, tool_calls=[call]), answer]


def _termination_reason(attempt: Attempt) -> str:
    """Return why their harness would have ended the conversation. Only `user_stop` can earn a reward."""
    config = import_module("tau2.config")
    if sum(action.failed for action in attempt.actions) >= config.DEFAULT_MAX_ERRORS:
        return "too_many_errors"
    if _fewest_steps(attempt) >= config.DEFAULT_MAX_STEPS:
        return "max_steps"
    if attempt.is_cut_short:
        return "agent_error"
    return "user_stop"


def _fewest_steps(attempt: Attempt) -> int:
    """Return the steps that their harness would count, if all calls in a row came in one message."""
    steps = 1  # The message in which the user stops.
    for kind, events in groupby(attempt.events, type):
        if kind is Speech:
            steps += len(list(events))
        else:
            steps += 2  # The calls, and their results.
    return steps - 2  # Their conversation has neither `GREETING` nor, as a step, the answer to it.


def _without_judge(task: Any) -> Any:
    """Return a task without the part of its reward that a model judges."""
    criteria = task.evaluation_criteria
    bases = [basis for basis in criteria.reward_basis if basis.name != "NL_ASSERTION"]
    return task.model_copy(
        update={"evaluation_criteria": criteria.model_copy(update={"reward_basis": bases})}
    )


class EnvironmentCopy:
    """A fresh environment for their evaluator, which would otherwise load and hash the database twice.

    Two copies start from one seed, so their databases are equal exactly if their changed rows are.
    """

    tools = None
    user_tools = None

    def __init__(self, environment: ObjectEnvironment, idle_histories: set[str]) -> None:
        self._state = ObjectState(environment)
        self._history = hashlib.sha256()
        self._idle_histories = idle_histories

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def make_tool_call(self, **call: Any) -> None:
        """Make a reference call, unless it has been seen to change nothing at this very point."""
        self._history.update(repr(call).encode())
        history = self._history.hexdigest()
        if history not in self._idle_histories:
            self._state.run(lambda theirs: theirs.make_tool_call(**call), keep_after=(Exception,))
            if not self._state.last_changes:
                self._idle_histories.add(history)

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        self._history.update(repr((method, args, kwargs)).encode())
        return self._state.run(lambda theirs: getattr(theirs, method)(*args, **kwargs))

    def get_db_hash(self) -> str:
        return self._hash("tools.db")

    def get_user_db_hash(self) -> str:
        return self._hash("user_tools.db")

    def _hash(self, path: str) -> str:
        changes = [change for change in self._state.changes() if change.table.startswith(path)]
        return state_hash(path, changes)
