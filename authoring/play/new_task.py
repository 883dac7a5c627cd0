"""Make a task of what was played: the start's setup, the moves as its solution, and drafted expectations."""

from dataclasses import dataclass
from typing import Any

from mcpyard.authoring.checking import parts_to_draft
from mcpyard.authoring.drafting import draft_entries
from mcpyard.authoring.play.playthrough import Loosening, Playthrough
from mcpyard.authoring.play.replaying import PlayedMoves, play_moves, played_task
from mcpyard.authoring.play.solution_keys import solution_keys
from mcpyard.authoring.play.start import PlayStart
from mcpyard.authoring.play.task_file import task_document
from mcpyard.documents import Document
from mcpyard.errors import InputError, Mistakes, Problem
from mcpyard.grader.expecting import Entry
from mcpyard.plain_values import plain_keys
from mcpyard.runner.runtime import Runtime
from mcpyard.task import Task


@dataclass(frozen=True)
class NewTask:
    """A task that has not been saved yet."""

    document: Document
    exact_texts: list[str]
    """The texts that its new and changed cells must hold letter for letter."""


async def new_task(runtime: Runtime, start: PlayStart, playthrough: Playthrough) -> NewTask:
    """Return the task that a playthrough solves, or raise `InputError`."""
    keys = await _keys_without_expectations(runtime, start, playthrough)
    undrafted = Task.of(task_document(start.folder, playthrough.name, keys))

    exact_texts = []
    for part in await parts_to_draft(runtime, undrafted):
        entries = draft_entries(part.state)
        exact_texts += _loosen(entries, playthrough.loosened)
        table = keys
        if part.where:
            table = keys["turn"][part.where[1]]
        _put_expectations(table, entries)

    document = task_document(start.folder, playthrough.name, keys)
    await runtime.prepare([Task.of(document)])  # A task that `check` would refuse is never saved.
    return NewTask(document, list(dict.fromkeys(exact_texts)))


async def _keys_without_expectations(
    runtime: Runtime, start: PlayStart, playthrough: Playthrough
) -> dict[str, Any]:
    if not playthrough.prompt.strip():
        raise InputError(Problem("The task has no prompt.", "Write what the agent is asked to do."))

    task = played_task(start, playthrough)
    async with runtime.episode(task) as episode:
        played = await play_moves(episode, playthrough)
    if task.has_user and played.last_reply is None:
        raise InputError(Problem("The conversation is not over.", "Reply until the user leaves."))

    keys = {"prompt": playthrough.prompt, **start.setup_keys()}
    if played.last_reply is not None and played.last_reply.answer is not None:
        keys["answer"] = played.last_reply.answer
    if playthrough.evidence:
        keys["evidence"] = playthrough.evidence
    keys |= solution_keys(played.turns[0])
    if task.turn:
        keys["turn"] = _turns(task, played)
    if playthrough.accept:
        keys["accept"] = playthrough.accept
    try:
        return plain_keys(keys, start.folder)
    except Mistakes as mistakes:
        raise task.error(mistakes.found) from None


def _turns(task: Task, played: PlayedMoves) -> list[dict[str, Any]]:
    """Return the turns after the prompt's, each with its solution and none of its old checks."""
    turns = [turn.model_dump(include={"say", "tools"}, exclude_none=True) for turn in task.turn]
    for turn, moves in zip(turns, played.turns[1:], strict=False):
        turn.update(solution_keys(moves))
    return turns


def _loosen(entries: list[Entry], loosenings: list[Loosening]) -> list[str]:
    """Ask only for the chosen words in new and changed cells. Return the texts that stay exact."""
    words = {loosening.text: loosening.contains for loosening in loosenings}
    exact_texts = []
    for entry in entries:
        cells = entry.get("row") or entry.get("to") or {}
        for column, value in cells.items():
            if not isinstance(value, str) or not value:
                continue
            if value in words:
                cells[column] = {"contains": words[value]}
            else:
                exact_texts.append(value)
    return exact_texts


def _put_expectations(table: dict[str, Any], entries: list[Entry]) -> None:
    """Add expectations to a task or a turn, ahead of its solution."""
    if not entries:
        return
    table["expect"] = entries
    for key in ("solution", "turn", "accept"):
        if key in table:
            table[key] = table.pop(key)
