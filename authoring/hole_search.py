"""Test one task: play its solution, run each kind of experiment on that, and report."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from mcpyard.authoring.answer_mutants import answer_mutants
from mcpyard.authoring.argument_mutants import argument_mutants
from mcpyard.authoring.argument_values import ArgumentValues
from mcpyard.authoring.conversation_mutants import conversation_mutants
from mcpyard.authoring.environment_holes import (
    MISSING_FILE,
    OUTSIDE_STATE,
    missing_file_hole,
    outside_state_hole,
    steps_for_other_tools,
)
from mcpyard.authoring.event_mutants import event_mutants, unfired_event_holes
from mcpyard.authoring.holes import CheckReport, Hole, is_accepted, with_acceptances
from mcpyard.authoring.invariants import InvariantWatch
from mcpyard.authoring.judge_holes import judge_hole_names, judge_holes
from mcpyard.authoring.mutant_player import MutantPlayer
from mcpyard.authoring.mutants import MutantGroup
from mcpyard.authoring.mutation import MutationTest
from mcpyard.authoring.order_mutants import argument_order_mutants, order_mutants
from mcpyard.authoring.playing import play_script
from mcpyard.authoring.reply_mutants import reply_mutants
from mcpyard.authoring.sampling import sample_writes
from mcpyard.authoring.shared_replies import SHARED_REPLY
from mcpyard.authoring.solution import PlayedSolution, study_solution
from mcpyard.authoring.step_mutants import extra_write_mutants, idle_mutants, step_mutants
from mcpyard.authoring.untold_text import untold_text_notes
from mcpyard.errors import YardError
from mcpyard.grader.wording import change_line
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Script
from mcpyard.task import Task


def mutant_groups(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield every group of mutants. A new kind of mutant is a generator that is added here."""
    values = ArgumentValues(solution)
    yield from idle_mutants(solution)
    yield from reply_mutants(solution)
    yield from answer_mutants(solution)
    for index in solution.writes:
        yield from step_mutants(solution, index)
        yield from argument_mutants(solution, index, values)
        yield from argument_order_mutants(solution, index)
    yield from extra_write_mutants(solution, values)
    yield from order_mutants(solution)
    if solution.task.is_conversation:
        yield from conversation_mutants(solution)


async def check_task(
    runtime: Runtime, task: Task, shared_hole: Hole | None, *, every_write: bool
) -> CheckReport:
    """Test a task's grader with its solution's mutants. Sample a long solution, unless `every_write`.

    `shared_hole` is what testing the task together with the others has found.
    """
    try:
        if task.is_benchmark:
            from mcpyard.authoring.audit import audit_task  # It needs the MCP SDK, which is slow to import.

            return await audit_task(runtime, task, mutant_groups)
        return await _find_holes(runtime, task, shared_hole, every_write)
    except YardError as error:
        return CheckReport(task, error=str(error))


async def _find_holes(
    runtime: Runtime, task: Task, shared_hole: Hole | None, every_write: bool
) -> CheckReport:
    # Outside state comes first, because every later finding would depend on the tasks checked before.
    script = task.script or Script()
    state_hole = await outside_state_hole(runtime, task, script.calls)
    if state_hole is not None and not is_accepted(task, state_hole):
        return CheckReport(task, [state_hole])

    first = await play_script(runtime, task, script)
    second = await play_script(runtime, task, script)
    if hole := _solution_hole(first, second):
        return CheckReport(task, [hole])

    solution = await study_solution(runtime, task, first)
    if state_hole is None and task.environment_file is not None:
        state_hole = await outside_state_hole(runtime, task, steps_for_other_tools(solution))
    if state_hole is not None and not is_accepted(task, state_hole):
        return CheckReport(task, [state_hole])

    found = [hole for hole in (shared_hole, state_hole, missing_file_hole(solution)) if hole is not None]
    found += unfired_event_holes(solution)
    found += await judge_holes(runtime, task, first)
    return await _test_mutants(runtime, solution, found, every_write)


async def _test_mutants(
    runtime: Runtime, solution: PlayedSolution, found: list[Hole], every_write: bool
) -> CheckReport:
    """Play a sound solution's mutants, and return a report that includes the holes `found` before."""
    invariants = InvariantWatch(runtime, solution)
    await invariants.watch_solution()

    player = MutantPlayer(runtime, solution, invariants.after_write)
    writes = solution.writes if every_write else sample_writes(solution)
    test = MutationTest(player, solution, solution.state, writes)
    possible_names = [SHARED_REPLY, OUTSIDE_STATE, MISSING_FILE, *invariants.hole_names]
    possible_names += judge_hole_names(solution.task)
    for group in chain(mutant_groups(solution), await event_mutants(runtime, solution)):
        possible_names.append(group.name)
        await test.try_group(group)

    report = test.report()
    holes = [*report.holes, *await invariants.holes(), *found]
    notes = [*report.notes, *await untold_text_notes(runtime, solution)]
    return with_acceptances(replace(report, holes=holes, notes=notes), possible_names)


def _solution_hole(first: Result, second: Result) -> Hole | None:
    """Return what makes the solution unfit to compare mutants with, given two results of it."""
    if first.bugs:
        what = f"a tool crashed:\n{first.bugs[0].rstrip()}\n"
        fix = "Correct the tool."
    elif first.status != "passed" or first.ending_detail:
        reasons = first.reasons or [first.ending_detail]
        what = "\n".join(["the solution fails.", *reasons, ""])
        fix = "Correct it or the checks. `mcpyard check --draft` writes expectations from it."
    elif first.state_hash != second.state_hash or second.status != "passed":
        differences = [change_line(change) for change in second.changes if change not in first.changes]
        reasons = differences[:3] or second.reasons
        what = "\n".join(["the solution ends otherwise the second time.", *reasons, ""])
        fix = "Take time and chance from `ctx`, and keep state in tables."
    else:
        return None
    return Hole("solution", what, fix, ("solution",), run=first)
