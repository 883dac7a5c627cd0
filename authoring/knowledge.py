"""What an agent knows at each step of a solution, so that no mutant acts on words that it hasn't heard."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mcpyard.authoring.solution import PlayedSolution
from mcpyard.transcript import MESSAGE_TOOL


def has_words(text: str, value: str | int | float) -> bool:
    """Return whether a text holds a value as whole words, in any letter case."""
    words = str(value).strip()
    return bool(words) and re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE) is not None


def user_words_before(solution: PlayedSolution, message: int) -> str:
    """Return all that the user has said before they answer the message at this step."""
    answers = [text for index, text in solution.answers.items() if index < message]
    return "\n".join([solution.task.prompt, *answers])


def needs_answer(solution: PlayedSolution, step: int, since: int, until: int | None = None) -> bool:
    """Return whether a call has an argument that only the answers to some messages have told the agent.

    Those are the messages from step `since` to step `until`, or by default to the call.
    """
    if solution.steps[step].tool == MESSAGE_TOOL:
        return False

    last = step if until is None else until
    missed = []
    known = [solution.task.prompt]
    for index, text in solution.answers.items():
        if since <= index <= last:
            missed.append(text)
        elif index < step:
            known.append(text)
    known += [json.dumps(call.result, ensure_ascii=False) for call in solution.calls[:since]]

    for value in _plain_values(solution.calls[step].arguments):
        if has_words("\n".join(missed), value) and not has_words("\n".join(known), value):
            return True
    return False


def _plain_values(value: Any) -> Iterator[str | int | float]:
    """Yield the texts and numbers in a JSON value."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _plain_values(inner)
    elif type(value) in (str, int, float):
        yield value
