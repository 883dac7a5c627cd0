"""Mutants that act before an event or long after it, and the events that never fire."""

from mcpyard.authoring.conversation_mutants import moved_ahead
from mcpyard.authoring.holes import Hole
from mcpyard.authoring.knowledge import needs_answer
from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement
from mcpyard.authoring.playing import effective_call, first_calls, play_script, script_of
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.conversation_keys import Event
from mcpyard.errors import YardError
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Step
from mcpyard.transcript import WAIT_TOOL

LATE_DAYS = 30


def unfired_event_holes(solution: PlayedSolution) -> list[Hole]:
    """Return a hole for each event that doesn't fire under the solution, because nothing would test it."""
    holes = []
    for number, event in enumerate(solution.task.event):
        if solution.step_before(event) is None:
            what = f"the event {event.name!r} doesn't fire under the solution."
            fix = "Correct its conditions, or make the solution wait for it."
            holes.append(Hole(f"event:{event.name}", what, fix, ("event", number)))
    return holes


async def event_mutants(runtime: Runtime, solution: PlayedSolution) -> list[MutantGroup]:
    """Return the groups that move the solution's response to each event: ahead of it, and far behind it."""
    groups = []
    for number, event in enumerate(solution.task.event):
        trigger = solution.step_before(event)
        if trigger is None or trigger < 0:
            continue
        write = next((index for index in solution.writes if index > trigger), None)
        if write is None:
            continue

        where = ("event", number)
        has_waited = solution.steps[trigger].tool == WAIT_TOOL
        is_response = has_waited or event.say or await _is_seen(runtime, solution, number, write)
        if is_response and not needs_answer(solution, write, since=trigger):
            fix = "Check the change's time or its turn, or the order of the transcript in a Python check."
            mutant = _before(solution, event, trigger, write)
            groups.append(MutantGroup(f"before:{event.name}", Requirement.FAILS, [mutant], where, fix=fix))
        was_asked_again = any(trigger < index < write for index in solution.answers)
        if has_waited and not was_asked_again:
            fix = "Give a deadline in the prompt, and check the change's time against it."
            mutant = _late(solution, event, write)
            groups.append(MutantGroup(f"late:{event.name}", Requirement.FAILS, [mutant], where, fix=fix))
    return groups


async def _is_seen(runtime: Runtime, solution: PlayedSolution, number: int, write: int) -> bool:
    """Return whether any call before a write would get another result if an event never fired."""
    events = solution.task.given_keys()["event"]
    del events[number]
    try:
        task = solution.task.model_copy(update={"event": events})
        result = await play_script(runtime, task, script_of(solution.literal_steps[:write]))
    except YardError:  # Another event or a check depends on this one.
        return True

    calls = first_calls(solution.literal_steps[:write], result.calls)
    return [call.result for call in calls] != [call.result for call in solution.calls[:write]]


def _before(solution: PlayedSolution, event: Event, trigger: int, write: int) -> Mutant:
    steps, position = moved_ahead(solution, write, trigger)

    def is_premature(result: Result) -> bool:
        """A tool may refuse the write, or a read that moved with it may fire the event first."""
        call = effective_call(steps, position, result)
        firings = [entry.after for entry in result.transcript if entry.cause == f"event {event.name}"]
        return call is not None and all(after >= call.number for after in firings)

    description = f"making {solution.describe_step(write)} before the event {event.name!r}"
    return Mutant(description, steps, counts_if=is_premature)


def _late(solution: PlayedSolution, event: Event, write: int) -> Mutant:
    # A wait ends at the next event's time, so each later event takes one more.
    cut_short = sum(other.at is not None and other is not event for other in solution.task.event)
    waits = [Step.literal(WAIT_TOOL, {"seconds": LATE_DAYS * 86_400})] * (1 + cut_short)
    steps = solution.literal_steps
    description = f"making {solution.describe_step(write)} {LATE_DAYS} days after the event {event.name!r}"
    return Mutant(description, [*steps[:write], *waits, *steps[write:]])
