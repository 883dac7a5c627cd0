"""Find text that the agent must write exactly, but that nothing tells it."""

import re
from collections.abc import Iterator
from typing import Any

from mcpyard.authoring.holes import Hole
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.errors import Where
from mcpyard.grader.wording import show_value
from mcpyard.matchers import Matcher
from mcpyard.runner.runtime import Runtime
from mcpyard.task_keys import TaskKeys

MAX_NOTES = 5
_WORD = re.compile(r"[^\W\d_]{2}")
"""Text with no word in it, such as a number, a date or a time, can be worked out."""


async def untold_text_notes(runtime: Runtime, solution: PlayedSolution) -> list[Hole]:
    """Return a note for each text that a check demands and that the solution writes out of nowhere.

    These are no holes, because an agent may be meant to work the text out, as with a spelling.
    """
    task = solution.task
    placed = list(_demanded_texts(task, ()))
    for (where, _), rules in zip(task.turns, task.turn_rules, strict=True):
        placed += _demanded_texts(rules, where)
    demanded = {text: where for where, text in placed if _WORD.search(text)}
    if not demanded:
        return []

    async with runtime.episode(solution.task) as episode:
        listing = await episode.listing()
        briefing = _flat(
            [solution.task.full_prompt, _user_texts(solution), listing.instructions, listing.tools]
        )
        untold = _written_before_told(solution, [text for text in demanded if _flat(text) not in briefing])
        if untold:  # The solution may skip a look-up that an agent would make.
            seed = _flat(await episode.state.rows())
            untold = [text for text in untold if _flat(text) not in seed]

    notes = []
    for text in untold[:MAX_NOTES]:
        what = (
            f"the agent must write {show_value(text)}, which is not in the prompt, the instructions,"
            " the tools' schemas, the seed or an earlier result."
        )
        fix = "Give the text in the prompt, or loosen the check with `contains`, `pattern` or `one_of`."
        notes.append(Hole(f"untold:{text}", what, fix, demanded[text]))
    return notes


def _user_texts(solution: PlayedSolution) -> list[str | None]:
    """Return what the user says under the solution, and all that a scripted or a model user could say."""
    task = solution.task
    texts = [*solution.answers.values(), *(trigger.say for _, trigger in task.triggers)]
    if task.user is not None:
        texts.append(task.user.brief)
    return texts


def _written_before_told(solution: PlayedSolution, texts: list[str]) -> list[str]:
    """Return the texts that the solution has in an argument or its reply before any result has them."""
    calls = solution.result.calls
    written = [*(_flat(call.arguments) for call in calls), _flat(solution.result.reply)]
    told = [_flat([call.result, call.error]) for call in calls]
    all_written = "\0".join(written)
    all_told = "\0".join(told)

    found = []
    for text in texts:
        first_written = _first_part_with(_flat(text), all_written)
        first_told = _first_part_with(_flat(text), all_told)
        # A call's own result doesn't count, because it often repeats the arguments.
        if first_written is not None and (first_told is None or first_told >= first_written):
            found.append(text)
    return found


def _first_part_with(text: str, joined: str) -> int | None:
    """Return the index of the first part that has a text, among parts that are joined by NUL."""
    position = joined.find(text)
    if position < 0:
        return None
    return joined.count("\0", 0, position)


def _demanded_texts(task: TaskKeys, where: Where) -> Iterator[tuple[Where, str]]:
    """Yield each text that a check demands in a new value, an argument or the reply, with its place."""
    for index, expectation in enumerate(task.expect):
        yield from _texts_in([expectation.row, expectation.to], (*where, "expect", index))
    for index, call_check in enumerate(task.calls):
        if call_check.count.min > 0:
            yield from _texts_in(call_check.arguments, (*where, "calls", index))
    for index, sql_check in enumerate(task.sql):
        yield from _texts_in([sql_check.returns, sql_check.rows], (*where, "sql", index))
    for index, reply_check in enumerate(task.reply):
        yield from _texts_in(reply_check, (*where, "reply", index))
    for index, said_check in enumerate(task.said):
        yield from _texts_in(said_check, (*where, "said", index))


def _texts_in(expected: Any, where: Where) -> Iterator[tuple[Where, str]]:
    """Yield the texts without which an expected value can't be matched."""
    if isinstance(expected, Matcher):
        expected = [expected.equals, expected.contains, expected.json_, expected.unordered]
    if isinstance(expected, dict):
        expected = list(expected.values())

    if isinstance(expected, str):
        yield where, expected
    elif isinstance(expected, list):
        for inner in expected:
            yield from _texts_in(inner, where)


def _flat(value: Any) -> str:
    """Return all the text in a value, in lower case and with single spaces."""
    if isinstance(value, dict):
        return _flat([*value, *value.values()])
    if isinstance(value, list | tuple):
        return "\n".join(map(_flat, value))
    if value is None:
        return ""
    return " ".join(str(value).replace("\0", " ").casefold().split())
