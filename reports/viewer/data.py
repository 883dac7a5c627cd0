"""What the page shows, cut to sizes that a browser can draw. Values become text here, so no digit is lost."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from mcpyard.calls import Call
from mcpyard.changes import Change
from mcpyard.reports.atif import answer_text
from mcpyard.reports.attempts import by_task
from mcpyard.reports.cost import Prices
from mcpyard.reports.run_index import Summary
from mcpyard.reports.run_report import RunReport
from mcpyard.reports.statistics import Tally
from mcpyard.results import Result, ToolRequest

MAX_TEXT = 20_000
MAX_CHANGES = 100
MAX_REFUSAL_GROUPS = 5

_SHOWN_AS_SAVED = {
    "task",
    "attempt",
    "status",
    "score",
    "reasons",
    "prompt",
    "ending",
    "ending_detail",
    "listed_tools",
    "seconds",
    "checks",
    "score_checks",
    "answer",
    "diff",
    "retried",
}

Json = dict[str, Any]


def overview(run: RunReport) -> Json:
    """Return a run's figures, and its grid of tasks by attempts."""
    numbers = run.statistics
    groups = by_task(run.rows)
    return {
        "name": run.path.resolve().name,
        "agent": run.agent[:500],
        "started": run.started,
        "missing": run.missing,
        "overall": asdict(numbers.overall),
        "scores": [{"name": name} | asdict(rate) for name, rate in numbers.scores.items()],
        "refusals": [asdict(group) for group in numbers.refusals[:MAX_REFUSAL_GROUPS]],
        "cost": asdict(run.cost) if run.cost else None,
        "passAtK": numbers.pass_at_k,
        "passHatK": numbers.pass_hat_k,
        "tasks": [_grid_row(name, numbers.tasks[name], attempts) for name, attempts in groups.items()],
    }


def _grid_row(name: str, tally: Tally, attempts: Sequence[Summary]) -> Json:
    first_reason = next((row.reason for row in attempts if row.reason), "")
    return {
        "name": name,
        "score": tally.score,
        "range": tally.score_range,
        "episodes": [[row.attempt, row.status, row.score] for row in attempts],
        "reason": first_reason[:200],
    }


def detail(result: Result, prices: Prices | None = None) -> Json:
    """Return all that the page shows of one episode."""
    return result.model_dump(mode="json", include=_SHOWN_AS_SAVED) | {
        "reply": _text(result.reply),
        "calls": len(result.calls),
        "tokens": result.tokens,
        "cost": prices.of_episode(result) if prices and result.tokens else None,
        "currency": prices.currency if prices else None,
        "steps": list(_steps(result)),
        **_changes(result.changes),
        "facts": {
            "state hash": result.state_hash,
            "seed hash": result.seed_hash,
            "task checksum": result.task_checksum,
            **{f"{role} sandbox": facts.get("provider") for role, facts in result.sandboxes.items()},
            "started": f"{result.started:%Y-%m-%d %H:%M:%S %Z}",
            "mcpyard": result.mcpyard_version,
        },
    }


def _steps(result: Result) -> Iterator[Json]:
    """Yield the calls in order, with a model's words between them and its unrouted requests."""
    remaining = {call.number: call for call in result.calls}
    # Our own loop sends every call that is well formed. Another agent may have tools of its own.
    unrouted = "malformed" if result.agent.startswith("model:") else "not routed"
    for message in result.messages:
        earlier = [number for number in remaining if number <= message.calls_before]
        yield from (_call(remaining.pop(number)) for number in earlier)
        if message.reasoning:
            yield {"said": _text(message.reasoning)}
        if message.text.strip() and message.requests:
            yield {"said": _text(message.text)}
        for request in message.requests:
            if request.call in remaining:
                yield _call(remaining.pop(request.call))
            elif request.answer is not None:
                yield _unrouted_call(request, unrouted)
    yield from map(_call, remaining.values())


def _unrouted_call(request: ToolRequest, outcome: str) -> Json:
    return {
        "tool": _text(request.tool, 200),
        "arguments": _text(request.arguments),
        "outcome": outcome,
        "answer": _text(request.answer),
        **_changes([]),
    }


def _call(call: Call) -> Json:
    return {
        "number": call.number,
        "tool": call.tool,
        "arguments": _text(call.arguments),
        "outcome": call.outcome,
        "answer": _text(answer_text(call)),
        "started": call.started,
        "seconds": call.seconds,
        "fault": call.fault,
        "bug": call.bug,
        **_changes(call.changes),
    }


def _changes(changes: Sequence[Change]) -> Json:
    shown = [
        {"kind": change.kind, "table": change.table, "cells": list(_cells(change))}
        for change in changes[:MAX_CHANGES]
    ]
    return {"changes": shown, "moreChanges": len(changes) - len(shown)}


def _cells(change: Change) -> Iterator[list[str]]:
    """Yield each cell's column and value, followed by its new value if it was edited."""
    row = change.before or change.after or {}
    edited_columns = change.columns
    for column, value in row.items():
        if change.before and change.after and column in edited_columns:
            yield [column, _text(value, 500), _text(change.after.get(column), 500)]
        elif change.kind != "changed" or column in change.key:
            yield [column, _text(value, 500)]


def _text(value: Any, limit: int = MAX_TEXT) -> str:
    """Return a value as text, cut to `limit` characters."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… ({len(text):,} characters in result.json)"
