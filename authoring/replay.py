"""Play saved episodes again, and score them again."""

import hashlib
import json
from itertools import zip_longest
from pathlib import Path
from typing import Any

from mcpyard.authoring.mutants import literal
from mcpyard.authoring.players import Player, Players
from mcpyard.calls import Call
from mcpyard.changes import Change
from mcpyard.env_server.episode import Episode, with_functions
from mcpyard.errors import InputError, Problem, YardError, suggest
from mcpyard.grader.scoring import BrokenCheck, controls, judge, record
from mcpyard.grader.wording import change_line
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result, source_of
from mcpyard.script import Script
from mcpyard.task import Task
from mcpyard.task_files import bundled_tasks, load_tasks
from mcpyard.verdict import Evidence

MASKED = "A granted variable's value is masked in its record, which is therefore not what happened."


def saved_tasks(folder: RunFolder, named: list[str]) -> dict[str, Task]:
    """The task of each saved episode: one that the user named, or else the one that it ran from."""
    sources = {result.task: result.task_source or result.task for result in folder.results()}
    if not sources:
        raise InputError(Problem("holds no finished episode.", "Name another run.", str(folder.path)))
    tasks = {task.name: task for task in load_tasks(named)}
    for name in tasks.keys() - sources.keys():
        what = f"the run has no task called {name!r}."
        raise InputError(Problem(what, suggest(name, sources), tasks[name].location))
    for name, source in sources.items():
        if name not in tasks and Path(source).is_absolute() and not Path(source).exists():
            raise InputError(Problem("is gone.", "Say where the task is now, with --task.", source))
    # A bundled name means the bundled task, even beside a folder of that name.
    bundled = bundled_tasks()
    unnamed = [bundled.get(s, [Path(s)])[0] for name, s in sources.items() if name not in tasks]
    return tasks | {task.name: task for task in load_tasks(unnamed)}


async def first_difference(players: Players, task: Task, saved: Result) -> str | None:
    """Only the calls that reached the environment are played, so the task's faults stay out of it."""
    calls = _ran(saved)
    player = await players.of(task, faults=False)
    again = await player.play(
        Script.model_construct(calls=[literal(c.tool, c.arguments) for c in calls], reply="")
    )
    if again.seed_hash != saved.seed_hash:
        return f"The seed has changed: its hash was {saved.seed_hash!s:.16}, and is {again.seed_hash!s:.16}."
    for old, new in zip(calls, again.calls, strict=False):
        called = f"Call {old.number}, {old.tool} {json.dumps(old.arguments, ensure_ascii=False):.200},"
        answers = _answer(old), _answer(new)
        is_kept = old.result and "$omitted" not in old.result and not old.fault
        if is_kept and answers[0] != answers[1]:
            return f"{called} is answered otherwise.\n{_contrast(*answers)}"
        if old.changes != new.changes:
            return f"{called} changes other rows.\n{_other_rows(old.changes, new.changes)}"
    if len(again.calls) < len(calls):
        return f"Call {calls[len(again.calls)].number} was not reached. {again.ending_detail}"
    if again.state_hash != saved.state_hash:
        return f"The final state is another.\n{_other_rows(saved.changes, again.changes)}"
    return None


def restored(task: Task, saved: Result) -> Episode:
    """The episode as it ended, whatever tools and budget the task now allows."""
    limits = task.limits.model_copy(update={"calls": len(saved.calls)})
    episode = Episode(task.model_copy(update={"tools": None, "limits": limits}))
    for call in _ran(saved):
        episode.call(call.tool, call.arguments)
    if episode.state_hash() != saved.state_hash:
        raise YardError("Its calls no longer lead to the saved state. `mcpyard replay` shows where.")
    return episode


async def regraded(players: Players, task: Task, saved: Result) -> Result:
    """The saved changes, calls and reply are graded. Calls are played again only for SQL to see the state."""
    is_read = {"changes": True, "calls": task.calls or task.queries, "reply": task.reply}
    if any(task.python or is_read.get(part) for part in saved.masked):
        raise YardError(MASKED)
    player = await players.of(task, faults=False)
    if await player.seed_hash() != saved.seed_hash:
        raise YardError("The task's seed has changed, so this episode is not an attempt at it.")
    queries = restored(task, saved).evidence().queries if task.queries else {}
    verdict = judge(task, with_functions(task, Evidence(saved.changes, saved.calls, saved.reply, queries)))
    if (scripts := controls(task, verdict)) and await _all_crash(player, scripts):
        raise BrokenCheck(verdict)
    checksum = task.checksum
    if task.setup_checksum != saved.setup_checksum:
        # It must not pass for an attempt at the task as it is now.
        checksum = hashlib.sha256(f"{checksum}{saved.setup_checksum}".encode()).hexdigest()
    result = saved.model_copy(
        update={"task_checksum": checksum, "task_source": source_of(task), "retryable": False}
    )
    record(result, verdict)
    return result


async def _all_crash(player: Player, scripts: list[Script]) -> bool:
    for script in reversed(scripts):  # The solution last, because a crash on it raises at once.
        if not any(check.crashed for check in (await player.play(script)).checks):
            return False
    return True


def _ran(saved: Result) -> list[Call]:
    ran = (call for call in saved.calls if call.step is not None)
    return sorted(ran, key=lambda call: call.step or 0)


def _answer(call: Call) -> str:
    result = call.result or {}
    texts = [block.get("text", block) for block in result.get("content") or () if isinstance(block, dict)]
    value: Any = result.get("structuredContent") or (texts[0] if len(texts) == 1 else texts) or call.error
    return "error: " * (call.outcome != "ok") + json.dumps(value, ensure_ascii=False, sort_keys=True)


def _contrast(old: str, new: str) -> str:
    same = next((at for at, (one, other) in enumerate(zip_longest(old, new)) if one != other), 0)
    start = max(same - 60, 0)
    return "\n".join(
        f"{label}: {'…' * bool(start)}{text[start : start + 200]}"
        for label, text in (("saved", old), ("  now", new))
    )


def _other_rows(old: list[Change], new: list[Change]) -> str:
    was, now = next((pair for pair in zip_longest(old, new) if pair[0] != pair[1]), (None, None))
    return _contrast(*(change_line(change) if change else "nothing" for change in (was, now)))
