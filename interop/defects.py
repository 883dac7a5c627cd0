"""Find what a client did wrong: in the store, on the wire and in what it reported."""

import json
from collections.abc import Iterator
from typing import Literal, NamedTuple

from mcpyard.interop.json_diff import differences, show
from mcpyard.interop.model_view import check_offered_schema, missing_from_model
from mcpyard.interop.observation import Observation
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.steps import CallStep, ReadStep
from mcpyard.jsonrpc import Json


class Defect(NamedTuple):
    """One thing that a client did wrong."""

    reason: str
    kind: Literal["broken_rule", "failed_step", "harm"]
    """The scenario's own check failed, a step didn't work, or the specification is silent on the harm."""


def find_defects(scenario: Scenario, observed: Observation) -> Iterator[Defect]:
    """Yield the defects that the scenario's check finds, and then those of each step."""
    if not observed.wire:
        yield Defect(f"The client sent no request. {observed.output.ending}", "failed_step")
        return

    yield from _check_rule(scenario, observed)
    for index, step in enumerate(scenario.steps):
        for reason, kind in _check_step(scenario, index, observed):
            yield Defect(f"Step {index + 1} ({step.label}): {reason}", kind)


def _check_rule(scenario: Scenario, observed: Observation) -> Iterator[Defect]:
    """Run the scenario's own check, unless the client never made the call that meets a fault."""
    for fault in scenario.faults:
        if fault.tool and not observed.calls(fault.tool):
            yield Defect(f"Expected a call of {fault.tool}, and none came.", "failed_step")
            return

    if scenario.check:
        for reason in scenario.check(observed):
            yield Defect(reason, "broken_rule")


def _check_step(scenario: Scenario, index: int, observed: Observation) -> Iterator[Defect]:
    step = scenario.steps[index]
    line = observed.output.line(index)

    if line is None:
        yield from _check_missing_line(scenario, index, observed)
    if isinstance(step, CallStep):
        yield from _check_store(step, line, observed)
    if line is None:
        return

    if isinstance(step, CallStep):
        yield from _check_reported_call(step, line, observed)
    elif isinstance(step, ReadStep):
        yield from _check_reported_read(step, line)
    elif step.checked:
        for reason in _check_reported_list(scenario, index, line):
            yield Defect(reason, "failed_step")
        if observed.output.can("model"):
            yield from _check_offered_schemas(scenario, line)


def _check_missing_line(scenario: Scenario, index: int, observed: Observation) -> Iterator[Defect]:
    if not observed.has_driver:
        return
    if scenario.may_exit and not observed.output.timed_out:
        return

    reason = "expected a line of output, and got none."
    is_first_missing = index == len(observed.output.lines)
    if is_first_missing:
        reason += f" {observed.output.ending}"

    step = scenario.steps[index]
    must_succeed = not isinstance(step, CallStep) or step.expect == "result"
    yield Defect(reason, "failed_step" if must_succeed else "harm")


def _check_store(step: CallStep, line: Json | None, observed: Observation) -> Iterator[Defect]:
    """Check that the store holds the call once, with its arguments unchanged."""
    stored = observed.stored(step.tool)
    if not stored:
        reports_success = line is not None and not _is_error(line)
        if step.expect == "result" or reports_success:
            yield Defect("expected one write, and the store has none.", "failed_step")
        return

    if len(stored) > 1 and not step.may_repeat:
        yield Defect(f"expected at most one write, and the store has {len(stored)}.", "harm")
    for difference in differences(step.arguments, stored[0], "arguments"):
        yield Defect(f"in the store, {difference}.", "harm")


def _check_reported_call(step: CallStep, line: Json, observed: Observation) -> Iterator[Defect]:
    """Check that the client reported the result that was sent, or an error where one may come."""
    reported = f"and the client reported {_show_line(line)}."
    if _is_error(line):
        if step.expect == "result":
            yield Defect(f"expected a result, {reported}", "failed_step")
        elif step.error_contains not in json.dumps(line):
            yield Defect(f"expected an error that says {step.error_contains!r}, {reported}", "harm")
        return
    if step.expect == "error":
        yield Defect(f"expected an error, {reported}", "failed_step")
        return

    receipt = observed.server.receipts[step.tool]
    sent = step.result_with(receipt)
    for difference in differences(sent, line.get("result"), "result", exact=False):
        # The specification doesn't say that a client must pass on more than the content.
        is_optional = difference.startswith("result.structuredContent")
        yield Defect(f"in the client's report, {difference}.", "harm" if is_optional else "failed_step")

    # Text should repeat any structured content, so a client may give the model either.
    has_one_form = "structuredContent" not in step.result
    if observed.output.can("model") and step.receipt_in and has_one_form:
        missing = missing_from_model(line, [receipt, *step.model_needs])
        if missing:
            yield Defect(
                f"the model was given {show(line.get('model'))}, which lacks {show(missing)}.", "harm"
            )


def _check_reported_read(step: ReadStep, line: Json) -> Iterator[Defect]:
    """Check that the client reported the resources or prompts that were sent."""
    if "error" in line:
        yield Defect(f"expected a result, and the client reported {_show_line(line)}.", "failed_step")
        return
    for difference in differences(step.result, line.get("result"), "result", exact=False):
        yield Defect(f"in the client's report, {difference}.", "failed_step")


def _check_offered_schemas(scenario: Scenario, line: Json) -> Iterator[Defect]:
    """Check the schema that the model is offered for each tool that is both listed and called."""
    names = line.get("tools")
    for step in scenario.call_steps:
        if isinstance(names, list) and step.tool in names:
            for reason in check_offered_schema(step, line):
                yield Defect(reason, "harm")


def _check_reported_list(scenario: Scenario, index: int, line: Json) -> Iterator[str]:
    """Check that the client reported each of the server's valid tools once, and no other."""
    names = line.get("tools")
    if not isinstance(names, list):
        yield f"expected the tools' names, and the client reported {_show_line(line)}."
        return

    after_a_call = any(isinstance(step, CallStep) for step in scenario.steps[:index])
    expected = [tool["name"] for tool in scenario.tools(after_a_call=after_a_call)]
    missing = [name for name in expected if name not in names]
    if missing:
        yield f"expected {len(expected)} tools, and the client's list lacks {len(missing)}: {show(missing)}."
        return

    extra = list(names)
    for name in expected:
        extra.remove(name)
    if extra:
        yield f"expected {len(expected)} tools, and the client's list also has {show(extra)}."


def _is_error(line: Json) -> bool:
    """Return whether a line reports a failure, of the request or of the tool."""
    if "error" in line:
        return True
    result = line.get("result")
    return isinstance(result, dict) and result.get("isError") is True


def _show_line(line: Json) -> str:
    """Return the part of a line that answers its step."""
    return show({key: line[key] for key in ("tools", "result", "error") if key in line})
