"""`mcpyard replay`: play saved episodes again, and find the first difference in each."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from mcpyard.authoring.conversations import repeat_agent
from mcpyard.authoring.playing import literal_step, play_script, script_of
from mcpyard.authoring.saved_runs import (
    MASKED,
    StateNotRestored,
    executed_calls,
    saved_tasks,
    without_faults,
    without_judges,
)
from mcpyard.calls import Call
from mcpyard.changes import Change
from mcpyard.env_server.freezing import freeze
from mcpyard.env_server.template import template_state
from mcpyard.errors import InputError, Notify, Problem, YardError
from mcpyard.grader.wording import change_line
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.task import Task
from mcpyard.transcript import Entry, executed_in_order

EXCERPT_LENGTH = 200
EXCERPT_LEAD = 60
"""How many characters an excerpt shows before the first difference."""


@dataclass(frozen=True)
class ReplayedEpisode:
    """How one episode's replay compares with its record. `--json` prints these fields."""

    task: str
    attempt: int
    status: Literal["same", "differs", "skipped"]
    detail: str = ""


@dataclass(frozen=True)
class ReplaySummary:
    """How many episodes had each status, and the hash of the seed that was frozen, if one was."""

    counts: Counter[str]
    frozen_hash: str | None


async def replay_run(
    path: Path,
    *,
    replacements: Sequence[Task | str],
    only: str | None,
    freeze_to: Path | None,
    sandbox: SandboxChoice,
    notify: Notify,
    on_episode: Callable[[ReplayedEpisode], None],
) -> ReplaySummary:
    """Replay a run's episodes, or `only` those of one `TASK[/ATTEMPT]`. Save one's state to `freeze_to`."""
    folder = RunFolder.open(path)
    all_tasks = saved_tasks(folder, replacements)
    chosen = _chosen_episodes(folder, only)
    if not chosen or (freeze_to is not None and len(chosen) > 1):
        fix = "Name one with --only TASK/ATTEMPT."
        raise InputError(Problem(f"{len(chosen)} episodes fit.", fix, str(folder.path)))

    chosen_names = {name for name, _ in chosen}
    tasks = {
        name: without_judges(without_faults(task)) for name, task in all_tasks.items() if name in chosen_names
    }
    counts: Counter[str] = Counter()
    async with await Runtime.without_agents(list(tasks.values()), sandbox, notify) as runtime:
        await runtime.prepare(list(tasks.values()))
        for name, attempt in chosen:
            replayed = await _replay_episode(runtime, tasks[name], folder.load(name, attempt))
            counts[replayed.status] += 1
            on_episode(replayed)

    if freeze_to is None:
        return ReplaySummary(counts, None)
    [(name, attempt)] = chosen
    return ReplaySummary(counts, _freeze(tasks[name], folder.load(name, attempt), freeze_to))


def _chosen_episodes(folder: RunFolder, only: str | None) -> list[tuple[str, int]]:
    """Return the task and attempt of each episode to replay."""
    chosen = []
    for summary in folder.summaries():
        if only in (None, summary.task, f"{summary.task}/{summary.attempt}"):
            chosen.append((summary.task, summary.attempt))
    return chosen


async def _replay_episode(runtime: Runtime, task: Task, saved: Result) -> ReplayedEpisode:
    if saved.state_hash is None:
        detail = "It ended in an error before its state was read."
        return ReplayedEpisode(saved.task, saved.attempt, "skipped", detail)
    if "changes" in saved.masked or "calls" in saved.masked or "transcript" in saved.masked:
        return ReplayedEpisode(saved.task, saved.attempt, "skipped", MASKED)

    replayed = await _play_again(runtime, task, saved)
    difference = _first_difference(saved, replayed)
    if difference is None:
        return ReplayedEpisode(saved.task, saved.attempt, "same")
    return ReplayedEpisode(saved.task, saved.attempt, "differs", difference)


async def _play_again(runtime: Runtime, task: Task, saved: Result) -> Result:
    if not task.is_conversation:
        steps = [literal_step(call.tool, call.arguments) for call in executed_calls(saved)]
        return await play_script(runtime, task, script_of(steps))

    async with runtime.episode(task, agent_name="script") as episode:
        with suppress(YardError):  # A user or an event that now fails makes the result an error.
            await repeat_agent(episode, saved)
        return await episode.finish()


def _freeze(task: Task, saved: Result, file: Path) -> str:
    """Save an episode's final state as a seed, and return that seed's hash."""
    state = template_state(task).fork()
    for call in executed_in_order(saved.transcript, saved.calls):
        state.call(call.tool, call.arguments)
    if state.state_hash() != saved.state_hash:
        raise StateNotRestored
    return freeze(state, task.clock, file)


def _first_difference(saved: Result, replayed: Result) -> str | None:
    """Describe the first way in which a replay departs from the record, if there is one."""
    if replayed.seed_hash != saved.seed_hash:
        hashes = f"its hash was {saved.seed_hash!s:.16}, and is {replayed.seed_hash!s:.16}"
        return f"The seed has changed: {hashes}."

    if replayed.state_hash is None:
        return f"It now ends in an error. {' '.join(replayed.reasons)}"

    calls = executed_calls(saved)
    made = executed_calls(replayed) if saved.transcript else replayed.calls
    for old, new in zip(calls, made, strict=False):
        if difference := _call_difference(old, new):
            arguments = json.dumps(old.arguments, ensure_ascii=False)
            return f"Call {old.number}, {old.tool} {arguments:.200}, {difference}"

    for old_entry, new_entry in zip_longest(saved.transcript, replayed.transcript):
        if _entry_line(old_entry) != _entry_line(new_entry):
            contrast = _contrast(_entry_line(old_entry), _entry_line(new_entry))
            return f"The conversation goes otherwise.\n{contrast}"
    if len(made) < len(calls):
        return f"Call {calls[len(made)].number} was not reached. {replayed.ending_detail}"
    if replayed.state_hash != saved.state_hash:
        return f"The final state is another.\n{_contrast_changes(saved.changes, replayed.changes)}"
    return None


def _entry_line(entry: Entry | None) -> str:
    """Return all of a transcript's entry that a replay must repeat."""
    if entry is None:
        return "nothing"
    line = f"{entry.by}, {entry.cause}" if entry.cause else entry.by
    if entry.call is not None:
        changes = [change_line(change) for change in entry.call.changes]
        return f"{line}: {entry.call.tool} {_answer(entry.call)} {'; '.join(changes)}"
    return f"{line}: {json.dumps(entry.text, ensure_ascii=False)}"


def _call_difference(old: Call, new: Call) -> str | None:
    has_true_result = old.result and "$omitted" not in old.result and not old.fault
    if has_true_result and _answer(old) != _answer(new):
        return f"is answered otherwise.\n{_contrast(_answer(old), _answer(new))}"
    if old.changes != new.changes:
        return f"changes other rows.\n{_contrast_changes(old.changes, new.changes)}"
    return None


def _answer(call: Call) -> str:
    """Return a call's result as text that is the same whether or not it came through the gateway."""
    result = call.result or {}
    blocks = result.get("content") or ()
    texts = [block.get("text", block) for block in blocks if isinstance(block, dict)]
    content: Any = texts[0] if len(texts) == 1 else texts

    value = result.get("structuredContent") or content or call.error
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return text if call.outcome == "ok" else f"error: {text}"


def _contrast_changes(old: list[Change], new: list[Change]) -> str:
    """Show the first pair of changes that differ."""
    for old_change, new_change in zip_longest(old, new):
        if old_change != new_change:
            return _contrast(_describe(old_change), _describe(new_change))
    return _contrast("nothing", "nothing")


def _describe(change: Change | None) -> str:
    return "nothing" if change is None else change_line(change)


def _contrast(old: str, new: str) -> str:
    """Show two texts, one above the other, from a little before their first difference."""
    start = 0
    for position, (old_character, new_character) in enumerate(zip_longest(old, new)):
        if old_character != new_character:
            start = max(position - EXCERPT_LEAD, 0)
            break

    end = start + EXCERPT_LENGTH
    ellipsis = "…" if start else ""
    return f"saved: {ellipsis}{old[start:end]}\n  now: {ellipsis}{new[start:end]}"
