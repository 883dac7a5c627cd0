"""Trace a solution and its mutants, with whichever experiment their environment allows."""

from dataclasses import replace
from datetime import timedelta

from mcpyard.authoring.conversations import script_for_state
from mcpyard.authoring.equivalence import ComparableState
from mcpyard.authoring.playing import literal_step, play_script, script_of
from mcpyard.calls import Call
from mcpyard.changes import Change, Row, canonical
from mcpyard.env_server.in_process import InProcessEnvironment
from mcpyard.env_server.sandboxed import SandboxedEnvironment
from mcpyard.env_server.tracing import TraceRequest
from mcpyard.grader.alignment import aligned_rows
from mcpyard.grader.counted_keys import KeyProbe, key_probes, with_counted_keys_moved
from mcpyard.grader.own_changes import own_changes
from mcpyard.grader.traces import Findings, Trace, TracedChange
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Script, Step
from mcpyard.task import Task

_SECOND_RUN_DELAY = timedelta(seconds=61)
"""Some servers take their clock from the task. This moves their times, and leaves their dates."""


async def solution_state(runtime: Runtime, task: Task, result: Result) -> ComparableState:
    """Return the state of a task's solution, given its result."""
    request = TraceRequest.for_solution(task, _skipped_calls(result))
    if task.is_conversation:
        request = replace(request, script=task.script or Script())
    return ComparableState(await _trace(runtime, task, request, result), task.clock)


async def mutant_state(
    runtime: Runtime, task: Task, solution: ComparableState, steps: list[Step], result: Result
) -> ComparableState:
    """Return the state of a mutant, given its steps and its result."""
    findings = solution.trace.findings
    request = TraceRequest(script_of(steps), task.full_prompt, 0, _skipped_calls(result), findings)
    return ComparableState(await _trace(runtime, task, request, result), task.clock, solution)


def _skipped_calls(result: Result) -> list[int]:
    return [call.number for call in result.calls if call.step is None]


async def _trace(runtime: Runtime, task: Task, request: TraceRequest, result: Result) -> Trace:
    deployment = await runtime.deployment(task)
    if not isinstance(deployment, InProcessEnvironment | SandboxedEnvironment):
        return _agents_rows(await _trace_by_second_run(runtime, task, request, result), result)
    if task.is_conversation:
        request = replace(request, script=script_for_state(request.script.calls, result), skipped=[])
    return _agents_rows(await deployment.trace(task, request), result)


def _agents_rows(trace: Trace, result: Result) -> Trace:
    """Return a trace without the rows and cells that only the user or the world changed."""
    if any(entry.call is not None and entry.call.changes for entry in result.transcript):
        return narrowed(trace, result.calls)
    return trace


def narrowed(trace: Trace, calls: list[Call]) -> Trace:
    """Return the trace of what some calls changed. A cell that was overwritten later has one version."""
    by_row = {_row_name(traced.change): traced for traced in trace.changes}
    changes = []
    for order, change in enumerate(own_changes(calls)):
        traced = by_row.get(_row_name(change), TracedChange(change, order, change.after or {}))
        final = traced.change.after or {}
        overwritten = {
            name: value for name, value in (change.after or {}).items() if final.get(name) != value
        }
        moved = [row | overwritten for row in traced.moved]
        later = [row | overwritten for row in traced.later]
        changes.append(TracedChange(change, order, traced.stopped | overwritten, moved, later))
    return replace(trace, changes=changes)


async def _trace_by_second_run(runtime: Runtime, task: Task, request: TraceRequest, result: Result) -> Trace:
    """Trace a script on a server whose clock and ids we don't own. What differs in a second run has moved."""
    findings = request.findings
    written = _as_written(result)
    moved = None
    if findings is None or findings.moves:
        moved = await _second_run(runtime, task, request.script, written)

    changes = []
    for order, change in enumerate(written):
        moved_rows = [] if moved is None else [moved[order]]
        changes.append(TracedChange(change, order, change.after or {}, moved_rows))

    if findings is None:
        has_moved = any(row != traced.stopped for traced in changes for row in traced.moved)
        findings = Findings(await _counted_keys(runtime, task, result), moves=int(has_moved))
    changes = with_counted_keys_moved(changes, findings.counted_keys, {})

    positions = {_row_name(change): index for index, change in enumerate(result.changes)}
    changes.sort(key=lambda traced: positions[_row_name(traced.change)])
    return Trace(changes, sum(1 for call in result.calls if call.changes), findings)


async def _second_run(
    runtime: Runtime, task: Task, script: Script, written: list[Change]
) -> list[Row] | None:
    """Return the rows of some changes as a second run of their script leaves them."""
    later_task = task.model_copy(update={"clock": task.clock + _SECOND_RUN_DELAY})
    return aligned_rows(written, _as_written(await play_script(runtime, later_task, script)))


async def _counted_keys(runtime: Runtime, task: Task, result: Result) -> dict[str, list[int]]:
    counted = {}
    for probes in key_probes(result.calls, skipped_tables=()):
        if positions := await _first_finding(runtime, task, probes):
            counted[probes[0].table] = positions
    return counted


async def _first_finding(runtime: Runtime, task: Task, probes: list[KeyProbe]) -> list[int] | None:
    for probe in probes:
        script = script_of([literal_step(call.tool, call.arguments) for call in probe.calls])
        result = await play_script(runtime, task, script)
        positions = probe.varying_tokens(result.calls[-1].changes)
        if positions is not None:
            return positions
    return None


def _as_written(result: Result) -> list[Change]:
    """Return the net changes in the order of their first calls.

    A server doesn't say in which order one call wrote its rows, so those are ordered by the cells
    that are not in their key.
    """
    first_calls: dict[bytes, int] = {}
    for call in reversed(result.calls):
        for change in call.changes:
            first_calls[_row_name(change)] = call.number

    def place(change: Change) -> tuple[int, bytes]:
        cells = [value for column, value in (change.after or {}).items() if column not in change.key]
        return first_calls.get(_row_name(change), 0), canonical(cells)

    return sorted(result.changes, key=place)


def _row_name(change: Change) -> bytes:
    return canonical([change.table, change.key])
