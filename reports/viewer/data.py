"""What the page shows, cut to sizes that a browser can draw. Values become text here, so no digit is lost."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from mcpyard.calls import Call
from mcpyard.changes import Change
from mcpyard.reports.atif import answer_text
from mcpyard.reports.plan import Plan
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.run_index import Summary
from mcpyard.reports.statistics import by_task, statistics
from mcpyard.results import Result

MAX_TEXT = 20_000
MAX_CHANGES = 100

Json = dict[str, Any]


def overview(folder: RunFolder, rows: Sequence[Summary]) -> Json:
    numbers, plan = statistics(rows), Plan.saved_in(folder.path)
    return {
        "name": folder.path.resolve().name,
        "agent": plan.agent[:500] if plan else "".join(row.agent for row in rows[:1]),
        "started": plan and plan.started,
        "missing": sum(1 for _ in plan.lacks(rows)) if plan else 0,
        "overall": asdict(numbers.overall),
        "passAtK": numbers.pass_at_k,
        "passHatK": numbers.pass_hat_k,
        "tasks": [
            {
                "name": name,
                "score": numbers.tasks[name].score,
                "episodes": [[row.attempt, row.status, row.score] for row in attempts],
                "reason": next((row.reason[:200] for row in attempts if row.reason), ""),
            }
            for name, attempts in by_task(rows).items()
        ],
    }


def detail(result: Result) -> Json:
    shown = {"task", "attempt", "status", "score", "reasons", "prompt", "ending", "ending_detail"}
    return result.model_dump(mode="json", include={*shown, "seconds", "checks", "diff", "retried"}) | {
        "reply": _text(result.reply),
        "calls": len(result.calls),
        "tokens": result.tokens,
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
    """The calls in order, with what a model said between them and the calls that never left it."""
    unshown = {call.number: call for call in result.calls}
    for message in result.messages:
        if message.reasoning:
            yield {"said": _text(message.reasoning)}
        if message.text.strip() and message.requests:
            yield {"said": _text(message.text)}
        for request in message.requests:
            if request.call in unshown:
                yield _call(unshown.pop(request.call))
            elif request.answer is not None:
                written = {"tool": _text(request.tool, 200), "arguments": _text(request.arguments)}
                yield written | {"outcome": "malformed", "answer": _text(request.answer), **_changes([])}
    yield from map(_call, unshown.values())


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
    shown = [{"kind": c.kind, "table": c.table, "cells": list(_cells(c))} for c in changes[:MAX_CHANGES]]
    return {"changes": shown, "moreChanges": len(changes) - len(shown)}


def _cells(change: Change) -> Iterator[list[str]]:
    """Each as its column and value, and then its new value if it has one."""
    row, differing = change.before or change.after or {}, change.columns
    for column, value in row.items():
        if change.before and change.after and column in differing:
            yield [column, _text(value, 500), _text(change.after.get(column), 500)]
        elif change.kind != "changed" or column in change.key:
            yield [column, _text(value, 500)]


def _text(value: Any, limit: int = MAX_TEXT) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text):,} characters in result.json)"
