"""Share a solution's changes out between the task and its turns, so that each gets a draft of its own."""

from dataclasses import dataclass

from mcpyard.authoring.equivalence import ComparableState
from mcpyard.authoring.tracers import narrowed, solution_state
from mcpyard.calls import Call
from mcpyard.errors import Where
from mcpyard.grader.turns import with_shared_allowances
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.task import Task
from mcpyard.task_keys import TaskKeys
from mcpyard.transcript import timeline


@dataclass(frozen=True)
class DraftPart:
    """The changes that one list of expectations grades."""

    where: Where
    """The place of the turn that has the list, or () for the task's own."""
    state: ComparableState

    def rules_in(self, task: Task) -> TaskKeys:
        """Return the expectations and allowances that a task has for these changes."""
        for (where, _), rules in zip(task.turns, task.turn_rules, strict=True):
            if where == self.where:
                return with_shared_allowances(task, rules)
        return task


async def draft_parts(runtime: Runtime, task: Task, result: Result) -> list[DraftPart]:
    """Return the parts of a solution's result, in the order of their first calls."""
    calls_by_place: dict[Where, list[Call]] = {}
    for entry in timeline(result.transcript, result.calls):
        if entry.by == "agent" and entry.call is not None and entry.call.changes:
            calls_by_place.setdefault(_grading_place(task, entry.turn), []).append(entry.call)
    if not any(calls_by_place):
        return [DraftPart((), await solution_state(runtime, task, result))]

    parts = []
    for where, calls in calls_by_place.items():
        state = await solution_state(runtime, task, _up_to(task, result, calls[-1]))
        parts.append(DraftPart(where, ComparableState(narrowed(state.trace, calls), task.clock)))
    return parts


def _grading_place(task: Task, number: int) -> Where:
    """Return where a turn's changes belong. A later turn gets its own list, unless the task has one."""
    if not task.turns:
        return ()
    where, turn = task.turns[number]
    task_has_list = task.expect or task.expect_solution
    if turn.grades_rows or (number > 0 and not task_has_list):
        return where
    return ()


def _up_to(task: Task, result: Result, last: Call) -> Result:
    """Return a result that ends with a call, so that a time which a later call overwrites is still traced."""
    if task.own_environment is None:  # Someone else's server is traced by running the whole script again.
        return result
    transcript = [entry for entry in result.transcript if entry.after < last.number]
    return result.model_copy(update={"calls": result.calls[: last.number], "transcript": transcript})
