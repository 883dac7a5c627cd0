"""The checks beside the rows: the reply, what the agent saw, the calls, SQL and Python functions."""

from collections.abc import Sequence

from mcpyard.calls import Call
from mcpyard.checks import CallCheck, EvidenceCheck, Ordered, PythonCheck, ReplyCheck, Scored, SqlCheck
from mcpyard.grader.answer_check import check_answer
from mcpyard.grader.evidence_check import first_showing
from mcpyard.grader.values import Scope, matches
from mcpyard.grader.wording import counted, show_count, show_value, show_wanted
from mcpyard.task_keys import TaskKeys
from mcpyard.transcript import agent_messages
from mcpyard.verdict import Check, Evidence, Finding

_CALL_NOUNS = {"ok": "successful call", "failed": "failed call", "any": "call"}


def other_checks(task: TaskKeys, evidence: Evidence) -> list[Check]:
    """Return the outcome of each of the task's checks that isn't about rows."""
    checks = [check_answer(task.answer, evidence.reply)] if task.answer else []
    checks += [_check_evidence(check, evidence) for check in task.evidence]
    checks += [_check_reply(check, evidence.reply.strip()) for check in task.reply]
    checks += [_check_said(check, evidence) for check in task.said]
    checks += [check_calls(check, evidence.calls) for check in task.calls]
    checks += [_check_sql(check, evidence.queries[check.query]) for check in task.sql]
    for check, finding in zip(task.python, evidence.functions, strict=True):
        checks.append(_check_function(check, finding))
    return checks


def _passed(check: Scored, asked: str) -> Check:
    return Check(check.name or asked, True, weight=check.credit, score=check.score)


def _failed(check: Scored, asked: str, instead: str, *, crashed: bool = False) -> Check:
    reason = f"Expected {asked}, but {instead}"
    return Check(check.name or asked, False, reason, check.credit, crashed, score=check.score)


def _check_reply(check: ReplyCheck, reply: str) -> Check:
    asked = f"a reply like {show_wanted(check)}"
    if matches(check, reply):
        return _passed(check, asked)
    return _failed(check, asked, f"it was {show_value(reply)}.")


def _check_said(check: ReplyCheck, evidence: Evidence) -> Check:
    asked = f"messages like {show_wanted(check)}"
    said = "\n\n".join(agent_messages(evidence.transcript) or [evidence.reply]).strip()
    if matches(check, said):
        return _passed(check, asked)
    return _failed(check, asked, f"they were {show_value(said)}.")


def check_calls(check: CallCheck, calls: Sequence[Call]) -> Check:
    """Return whether the agent made the calls that a check asks for, as often and as early as it asks."""
    asked = _show_call_check(check)
    found = [call for call in calls if _counts_for(check, call)]
    if not check.count.min <= len(found) <= check.count.max:
        return _failed(check, asked, f"found {len(found) or 'none'}.")

    return _check_order(check, asked, found[0].number if found else None, calls)


def _check_evidence(check: EvidenceCheck, evidence: Evidence) -> Check:
    asked = _show_evidence_check(check)
    first = first_showing(check, evidence)
    if first is None:
        return _failed(check, asked, "none did.")
    return _check_order(check, asked, first, evidence.calls)


def _check_order(check: Ordered, asked: str, first: int | None, calls: Sequence[Call]) -> Check:
    """Return a check that fails if one of the later tools succeeded no later than call number `first`."""
    for call in calls:
        comes_after_one = first is not None and first < call.number
        if call.tool in check.later_tools and _succeeded(call) and not comes_after_one:
            return _failed(check, asked, f"call {call.number}, of {call.tool}, came first.")
    return _passed(check, asked)


def check_name(check: CallCheck | EvidenceCheck) -> str:
    """Return what a verdict calls a check on the calls, or on what they showed."""
    if check.name:
        return check.name
    if isinstance(check, CallCheck):
        return _show_call_check(check)
    return _show_evidence_check(check)


def _show_evidence_check(check: EvidenceCheck) -> str:
    text = f"a tool's result to show {show_value(check.fact)}"
    if check.later_tools:
        text += f" before {' or '.join(check.later_tools)}"
    return text


def _show_call_check(check: CallCheck) -> str:
    text = counted(show_count(check.count), _CALL_NOUNS[_wanted_outcome(check)])
    if check.tools:
        text += f" of {' or '.join(check.tools)}"
    if check.arguments:
        text += f" with {show_wanted(check.arguments)}"
    if check.later_tools:
        text += f" before {' or '.join(check.later_tools)}"
    return text


def _wanted_outcome(check: CallCheck) -> str:
    """Return which calls a check counts. By default a forbidden call counts even if it failed."""
    if check.outcome is not None:
        return check.outcome
    return "ok" if check.count.min else "any"


def _counts_for(check: CallCheck, call: Call) -> bool:
    """Return whether a call has the tool, the outcome and the arguments that a check looks for."""
    if check.tools and call.tool not in check.tools:
        return False

    outcome = "ok" if _succeeded(call) else "failed"
    if _wanted_outcome(check) not in ("any", outcome):
        return False

    given = call.arguments if isinstance(call.arguments, dict) else {}
    if "$omitted" in given and not check.count.min:  # Too deep to record, which must hide no forbidden call.
        return True
    return all(matches(wanted, given.get(name), Scope(lax=True)) for name, wanted in check.arguments.items())


def _succeeded(call: Call) -> bool:
    """Return whether a call did its work. A write counts even if its reply was lost."""
    return call.outcome == "ok" or bool(call.changes)


def _check_sql(check: SqlCheck, finding: Finding) -> Check:
    wants_one_value = check.rows is None
    wanted = check.returns if wants_one_value else check.rows
    query = " ".join(check.query.split())
    asked = f"{show_value(query)} to give {show_wanted(wanted)}"
    if finding.crash:
        return _failed(check, asked, f"it failed: {finding.crash}", crashed=True)

    rows = [list(row.values()) for row in finding.value]
    wanted_rows = [[wanted]] if wants_one_value else wanted
    if matches(wanted_rows, rows):
        return _passed(check, asked)

    gave_one_value = len(rows) == 1 and len(rows[0]) == 1
    if wants_one_value and gave_one_value:
        return _failed(check, asked, f"it gave {show_value(rows[0][0])}.")
    return _failed(check, asked, f"it gave {show_value(rows)}.")


def _check_function(check: PythonCheck, finding: Finding) -> Check:
    asked = f"{check.function} in {check.file} to pass"
    if finding.crash:
        return _failed(check, asked, f"it crashed:\n{finding.crash}", crashed=True)
    if finding.value is True:
        return _passed(check, asked)
    if finding.value:
        return _failed(check, asked, f"it said: {finding.value}")
    return _failed(check, asked, "it did not.")
