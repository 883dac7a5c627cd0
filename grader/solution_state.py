"""Grade a task that has `expect_solution`, whose expectations come from what its solution changes."""

from collections.abc import Sequence

from mcpyard.calls import Call
from mcpyard.checks import Expectation
from mcpyard.errors import PermanentError
from mcpyard.grader.expecting import ExpectationWriter
from mcpyard.grader.traces import Trace, steps_to_cover
from mcpyard.task import Task


class SolutionState:
    """The state in which a task's solution ends. All the episodes of the task share one."""

    def __init__(self, trace: Trace) -> None:
        """Raise `PermanentError` if the solution failed, because there is then nothing to grade by."""
        if trace.failure:
            raise PermanentError(f"The task expects its solution's state, but {trace.failure}")
        self._trace = trace
        self._expectations: dict[int, list[Expectation]] = {}

    def task_for(self, task: Task, calls: Sequence[Call]) -> Task:
        """Return the task with the expectations for an episode that made these calls.

        The clock ticks with each write, so the ranges of times widen with the episode's writes.
        """
        writes = sum(1 for call in calls if call.changes)
        steps = steps_to_cover(max(writes, self._trace.writes))
        if steps not in self._expectations:
            entries = ExpectationWriter(self._trace, lambda versions: steps).entries()
            self._expectations[steps] = [Expectation.model_validate(entry) for entry in entries]
        return task.with_derived_expectations(self._expectations[steps])
