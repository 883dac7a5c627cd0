"""A task's solution as it was played, with all that mutants are derived from."""

from dataclasses import dataclass
from functools import cached_property

from mcpyard.authoring.equivalence import ComparableState
from mcpyard.authoring.playing import first_calls
from mcpyard.authoring.tracers import solution_state
from mcpyard.calls import Call
from mcpyard.catalog import Catalog
from mcpyard.changes import Row
from mcpyard.conversation_keys import Event
from mcpyard.env_server.in_process import InProcessEnvironment
from mcpyard.env_server.schema import quote
from mcpyard.errors import Where
from mcpyard.grader.solution_state import SolutionState
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Script, Step
from mcpyard.shapes import Schema
from mcpyard.task import Task
from mcpyard.transcript import MESSAGE_TOOL, WAIT_TOOL, Entry, timeline

SAMPLE_ROWS = 200
MAX_MUTANTS_IN_PROCESS = 30
MAX_MUTANTS_IN_SANDBOX = 6


@dataclass(frozen=True)
class PlayedSolution:
    """A task's solution, its result, and what is known about its environment."""

    task: Task
    result: Result
    catalog: Catalog
    sample: dict[str, list[Row]]
    """The first rows of each table of the seed."""
    state: ComparableState
    in_process: bool

    @property
    def max_mutants(self) -> int:
        """How many mutants of one group are worth playing, given what an episode costs."""
        return MAX_MUTANTS_IN_PROCESS if self.in_process else MAX_MUTANTS_IN_SANDBOX

    @property
    def can_fork(self) -> bool:
        """Whether a mutant can start from a copy of an episode that has made the solution's first calls."""
        return self.in_process and not self.task.is_conversation

    @cached_property
    def allowed_tools(self) -> list[str]:
        """The tools that the agent has when the solution ends."""
        return self.task.tools_in_turn(len(self.task.turn), self.catalog.tools)

    @cached_property
    def steps(self) -> list[Step]:
        """The solution's steps, each allowed to fail, so that a mutant goes on after a refusal."""
        script = self.task.script or Script()
        return [step.model_copy(update={"may_fail": True}) for step in script.calls]

    @cached_property
    def calls(self) -> list[Call]:
        """The first call of each step."""
        return first_calls(self.steps, self.result.calls)

    @cached_property
    def writes(self) -> list[int]:
        """The indexes of the steps that changed the state."""
        return [index for index, call in enumerate(self.calls) if call.changes]

    @cached_property
    def writing_tools(self) -> dict[str, Schema]:
        """The input schema of each tool that the task allows and that isn't marked as read-only."""
        schemas = {}
        for name, tool in self.catalog.tools.items():
            annotations = tool.get("annotations") or {}
            if name in self.allowed_tools and not annotations.get("readOnlyHint"):
                schemas[name] = tool.get("inputSchema", {})
        return schemas

    def describe_step(self, index: int) -> str:
        return f"call {index + 1} ({self.steps[index].tool})"

    def place(self, index: int) -> Where:
        """Return the place in the task of a step, which may be in any turn's solution."""
        for where, steps, _ in self.task.solution_parts:
            if index < len(steps):
                return (*where, "solution", index)
            if index == len(steps):
                return (*where, "solution_reply")
            index -= len(steps) + 1
        raise IndexError(index)

    # The conversation

    @cached_property
    def literal_steps(self) -> list[Step]:
        """The steps with the arguments that their calls had, so that they work in any order."""
        steps = []
        for step, call in zip(self.steps, self.calls, strict=True):
            if step.tool == MESSAGE_TOOL:
                steps.append(step)
            else:
                steps.append(Step.literal(call.tool, call.arguments).model_copy(update={"save": step.save}))
        return steps

    @cached_property
    def reactions(self) -> dict[int, list[Entry]]:
        """What the user and the world did after each step, by its index. That of the start is -1."""
        first_numbers = {call.number for call in self.calls}
        reactions: dict[int, list[Entry]] = {}
        index = -1
        for entry in timeline(self.result.transcript, self.result.calls):
            if entry.by != "agent":
                reactions.setdefault(index, []).append(entry)
            elif entry.call is None or entry.call.number in first_numbers:
                index += 1
        return reactions

    @cached_property
    def answers(self) -> dict[int, str]:
        """What the user said to each of the solution's messages, by the index of its step."""
        answers = {}
        for index, entries in self.reactions.items():
            texts = [entry.text for entry in entries if entry.text is not None]
            if texts and 0 <= index < len(self.steps):
                answers[index] = "\n".join(texts)
        return answers

    @cached_property
    def turn_after(self) -> list[int]:
        """For each step, the turn that the conversation is in once it is done."""
        turns = []
        turn = 0
        for index in range(len(self.steps)):
            for entry in self.reactions.get(index, []):
                turn = entry.turn
            turns.append(turn)
        return turns

    def facts_given(self, index: int) -> list[str]:
        """Return the names of the facts that the user gave in answer to a step."""
        causes = [entry.cause for entry in self.reactions.get(index, []) if entry.text is not None]
        return [cause.removeprefix("fact ") for cause in causes if cause.startswith("fact ")]

    def step_before(self, event: Event) -> int | None:
        """Return the index of the step after which an event fired, or None if it never did."""
        for index, entries in self.reactions.items():
            if any(entry.cause == f"event {event.name}" for entry in entries):
                return index
        return None

    def is_pause(self, index: int) -> bool:
        """Return whether a step is a message or a wait, or whether an event fired after it."""
        is_passive = self.task.is_conversation and self.steps[index].tool in (MESSAGE_TOOL, WAIT_TOOL)
        return is_passive or index in self.reactions

    def is_read(self, index: int) -> bool:
        """Return whether a step calls one of the environment's tools, and changes nothing."""
        return self.steps[index].tool in self.catalog.tools and not self.calls[index].changes


async def study_solution(runtime: Runtime, task: Task, result: Result) -> PlayedSolution:
    """Gather the facts about a task's environment that go with the result of its solution."""
    deployment = await runtime.deployment(task)
    catalog = deployment.catalog
    sample = await _sample_rows(runtime, task, catalog)

    in_process = isinstance(deployment, InProcessEnvironment)
    state = await solution_state(runtime, task, result)
    if task.expect_solution:  # Mutants are chosen, and holes explained, by the task's expectations.
        task = SolutionState(state.trace).task_for(task, result.calls)
    return PlayedSolution(task, result, catalog, sample, state, in_process)


async def _sample_rows(runtime: Runtime, task: Task, catalog: Catalog) -> dict[str, list[Row]]:
    """Return the first rows of each table of the seed."""
    sample: dict[str, list[Row]] = {}
    async with runtime.episode(task) as episode:
        if task.own_environment is not None:  # SQL avoids reading the whole of a large seed.
            for table in catalog.tables:
                found = await episode.state.query(f"SELECT * FROM {quote(table)} LIMIT {SAMPLE_ROWS}")
                sample[table] = found.value or []
        else:
            for table, rows in (await episode.state.rows()).items():
                sample[table] = [_as_row(row) for row in rows[:SAMPLE_ROWS]]
    return sample


def _as_row(value: object) -> Row:
    """Return a row for an entry of a foreign server's state, which may be a bare value."""
    return value if isinstance(value, dict) else {"": value}
