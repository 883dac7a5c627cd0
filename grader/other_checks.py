"""The checks beside the rows: the reply, the calls, queries on the final state, and Python functions."""

from collections.abc import Iterator, Sequence

from mcpyard.calls import Call
from mcpyard.checks import CallCheck, PythonCheck, ReplyCheck, Scored, SqlCheck
from mcpyard.grader.values import Scope, matches
from mcpyard.grader.wording import show_count, show_value, show_wanted
from mcpyard.task import Task
from mcpyard.verdict import Check, Evidence, Finding


def other_checks(task: Task, evidence: Evidence) -> Iterator[Check]:
    yield from (_reply(check, evidence.reply.strip()) for check in task.reply)
    yield from (check_calls(check, evidence.calls) for check in task.calls)
    yield from (_sql(check, evidence.queries[check.query]) for check in task.sql)
    yield from (_function(check, found) for check, found in zip(task.python, evidence.functions, strict=True))


def _outcome(check: Scored, asked: str, instead: str | None, *, crashed: bool = False) -> Check:
    reason = "" if instead is None else f"Expected {asked}, but {instead}"
    return Check(check.name or asked, instead is None, reason, check.credit, crashed)


def _reply(check: ReplyCheck, reply: str) -> Check:
    instead = None if matches(check, reply) else f"it was {show_value(reply)}."
    return _outcome(check, f"a reply like {show_wanted(check)}", instead)


def check_calls(check: CallCheck, calls: Sequence[Call]) -> Check:
    outcome = check.outcome or ("ok" if check.count.min else "any")
    found = [
        call.number
        for call in calls
        if (not check.tools or call.tool in check.tools)
        and outcome in ("any", "ok" if _succeeded(call) else "failed")
        and _has_arguments(check, call)
    ]
    count, kind = show_count(check.count), {"ok": "successful ", "failed": "failed ", "any": ""}[outcome]
    asked = f"{count} {kind}call{'s' * (count.split()[-1] != '1')}"
    asked += f" of {' or '.join(check.tools)}" * bool(check.tools)
    asked += f" with {show_wanted(check.arguments)}" * bool(check.arguments)
    asked += f" before {' or '.join(check.later_tools)}" * bool(check.later_tools)
    if not check.count.min <= len(found) <= check.count.max:
        return _outcome(check, asked, f"found {len(found) or 'none'}.")
    for call in calls:
        if call.tool in check.later_tools and _succeeded(call) and not (found and found[0] < call.number):
            return _outcome(check, asked, f"call {call.number}, of {call.tool}, came first.")
    return _outcome(check, asked, None)


def _has_arguments(check: CallCheck, call: Call) -> bool:
    given = call.arguments if isinstance(call.arguments, dict) else {}
    if "$omitted" in given and not check.count.min:  # Too deep to record, which must hide no forbidden call.
        return True
    return all(matches(wanted, given.get(name), Scope(lax=True)) for name, wanted in check.arguments.items())


def _succeeded(call: Call) -> bool:
    """A write counts even if its reply was lost."""
    return call.outcome == "ok" or bool(call.changes)


def _sql(check: SqlCheck, found: Finding) -> Check:
    wanted = check.returns if check.rows is None else check.rows
    asked = f"{show_value(' '.join(check.query.split()))} to give {show_wanted(wanted)}"
    if found.crash:
        return _outcome(check, asked, f"it failed: {found.crash}", crashed=True)
    rows = [list(row.values()) for row in found.value]
    if matches([[wanted]] if check.rows is None else wanted, rows):
        return _outcome(check, asked, None)
    is_one_value = check.rows is None and len(rows) == len(rows[0] if rows else ()) == 1
    return _outcome(check, asked, f"it gave {show_value(rows[0][0] if is_one_value else rows)}.")


def _function(check: PythonCheck, found: Finding) -> Check:
    asked = f"{check.function} in {check.file} to pass"
    if found.crash:
        return _outcome(check, asked, f"it crashed:\n{found.crash}", crashed=True)
    if found.value is True:
        return _outcome(check, asked, None)
    return _outcome(check, asked, f"it said: {found.value}" if found.value else "it did not.")
