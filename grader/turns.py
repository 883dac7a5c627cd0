"""Grade a conversation: the whole of it by the task's checks, and each turn by its own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mcpyard.calls import Call
from mcpyard.changes import Change
from mcpyard.checks import Span
from mcpyard.grader.grading import grade, total_score
from mcpyard.grader.other_checks import other_checks
from mcpyard.grader.own_changes import own_changes
from mcpyard.task_keys import TaskKeys
from mcpyard.transcript import END, agent_messages, timeline
from mcpyard.verdict import Check, Evidence, Verdict

_FINISHED = "the conversation was finished"


def agents_part(evidence: Evidence) -> Evidence:
    """Return the evidence without the changes that the user or the world made."""
    if any(entry.call is not None and entry.call.changes for entry in evidence.transcript):
        return replace(evidence, changes=own_changes(evidence.calls))
    return evidence


def evidence_by_turn(task: TaskKeys, evidence: Evidence) -> list[Evidence]:
    """Return what happened in each turn. A turn that no other followed has the final state's queries."""
    calls: list[list[Call]] = [[] for _ in task.turns]
    for entry in timeline(evidence.transcript, evidence.calls):
        if entry.by == "agent" and entry.call is not None:
            calls[min(entry.turn, len(task.turn))].append(entry.call)

    found = []
    for number, made in enumerate(calls):
        entries = [entry for entry in evidence.transcript if entry.turn == number]
        messages = agent_messages(entries) or [""]
        queries = evidence.queries
        if number < len(evidence.turn_queries):
            queries = evidence.turn_queries[number]
        found.append(Evidence(own_changes(made), made, messages[-1], queries, transcript=entries))
    return found


def grade_conversation(task: TaskKeys, evidence: Evidence, by_turn: Sequence[Evidence]) -> Verdict:
    """Return the verdict on a conversation, given its evidence and each turn's, with their findings."""
    whole = grade(task, replace(evidence, changes=_changes_for_task(task, evidence, by_turn)))
    checks = [*whole.checks, *whole.score_checks]
    graded_turns = []
    for number, (_, turn) in enumerate(task.turns):
        rules = task.turn_rules[number]
        if turn.grades_rows:
            verdict = grade(with_shared_allowances(task, rules), by_turn[number])
            graded_turns.append((number, verdict))
            found = [*verdict.checks, *verdict.score_checks]
        else:
            found = other_checks(rules, by_turn[number])
        checks += [_in_turn(number, check) for check in found]
    if task.has_user:
        checks.append(_check_finished(task, evidence))

    main = [check for check in checks if check.score is None]
    named = [check for check in checks if check.score is not None]
    return Verdict(total_score(main, task.partial_credit), main, partial(_diff, whole, graded_turns), named)


def with_shared_allowances(task: TaskKeys, rules: TaskKeys) -> TaskKeys:
    """Return a turn's rules with those allowances of the task that hold in every turn."""
    everywhere = [rule for rule in task.allow if rule.count == Span() and not rule.refers_to]
    return rules.model_copy(update={"allow": [*rules.allow, *everywhere]})


def _changes_for_task(task: TaskKeys, evidence: Evidence, by_turn: Sequence[Evidence]) -> Sequence[Change]:
    """Return the changes of the turns that don't grade their own."""
    if not any(turn.grades_rows for _, turn in task.turns):
        return evidence.changes

    calls: list[Call] = []
    for (_, turn), of_turn in zip(task.turns, by_turn, strict=True):
        if not turn.grades_rows:
            calls += of_turn.calls
    return own_changes(calls)


def _in_turn(number: int, check: Check) -> Check:
    reason = f"In turn {number}: {check.reason}" if check.reason else ""
    return replace(check, name=f"turn {number}: {check.name}", reason=reason)


def _check_finished(task: TaskKeys, evidence: Evidence) -> Check:
    """Return whether every turn came, and the user then left."""
    reached = max((entry.turn for entry in evidence.transcript), default=0)
    if reached < len(task.turn):
        return Check(_FINISHED, False, f"The conversation ended before turn {reached + 1}.")
    if not any(entry.cause == END for entry in evidence.transcript):
        return Check(_FINISHED, False, "The conversation ended before the user had finished.")
    return Check(_FINISHED, True)


def _diff(whole: Verdict, turns: list[tuple[int, Verdict]]) -> list[str]:
    lines = whole.diff
    for number, verdict in turns:
        lines += [f"{line} (turn {number})" for line in verdict.diff]
    return lines
