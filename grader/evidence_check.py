"""Check that a tool's result showed the agent a fact, at all or before a write."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mcpyard.calls import Call
from mcpyard.checks import EvidenceCheck
from mcpyard.grader.values import matches
from mcpyard.interfaces import Inspector
from mcpyard.matchers import Matcher
from mcpyard.transcript import executed_in_order
from mcpyard.verdict import Evidence, Finding


@dataclass(frozen=True)
class CounterfactualChecker:
    """Finds the first call whose result would have differed, had a statement changed the seed."""

    statement: str

    def find(self, evidence: Evidence, inspector: Inspector) -> Finding:
        executed = executed_in_order(evidence.transcript, evidence.calls)
        if not executed:
            return Finding()

        differs = inspector.counterfactual(self.statement)
        for call in executed:
            # A call whose result was lost is replayed too, for what it changed.
            if differs(call) and _reached_the_agent(call):
                return Finding(call.number)
        return Finding()


def first_showing(check: EvidenceCheck, evidence: Evidence) -> int | None:
    """Return the number of the first call that showed the agent a fact, or None if none did."""
    if check.result is not None:
        return _first_matching_result(check.result, evidence.calls)

    number: int | None = evidence.counterfactuals[str(check.otherwise)].value
    return number


def is_first_matching_result(checks: Sequence[EvidenceCheck], calls: Sequence[Call]) -> bool:
    """Return whether the last of the calls is the first whose result meets one of the checks."""
    matchers = [check.result for check in checks if check.result is not None]
    return any(_first_matching_result(wanted, calls) == calls[-1].number for wanted in matchers)


def _first_matching_result(wanted: Matcher, calls: Sequence[Call]) -> int | None:
    """Return the number of the first call whose result matches, other than by echoing the agent."""
    for call in calls:
        if _any_text_matches(wanted, call.arguments):
            if call.changes:
                return None  # The agent has stored those words, so any later result may echo them.
        elif _reached_the_agent(call) and _result_matches(wanted, call.result or {}):
            return call.number
    return None


def _reached_the_agent(call: Call) -> bool:
    """Return whether the agent got the tool's own result or refusal, and not a fault in its place."""
    if call.by != "agent":
        return False
    return call.outcome in ("ok", "tool_error") and call.fault in (None, "delay")


def _result_matches(wanted: Matcher, result: dict[str, Any]) -> bool:
    if _any_text_matches(wanted, result.get("structuredContent")):
        return True

    blocks = result.get("content")
    for block in blocks if isinstance(blocks, list) else []:
        match block:
            case {"text": str(text)} | {"resource": {"text": str(text)}} if matches(wanted, text):
                return True
    return False


def _any_text_matches(wanted: Matcher, value: Any) -> bool:
    """Return whether a matcher holds for a value written as JSON, or for any string inside the value."""
    if value is None:
        return False
    whole = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return matches(wanted, whole) or any(matches(wanted, text) for text in _strings_in(value))


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings_in(list(value.values()))
    elif isinstance(value, list):
        for inner in value:
            yield from _strings_in(inner)
