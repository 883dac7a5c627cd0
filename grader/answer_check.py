"""Check a reply against a task's typed answer, and tell bad form apart from a wrong value."""

from collections.abc import Hashable

from mcpyard.answers import AnswerCheck
from mcpyard.grader.answer_lines import labelled_texts
from mcpyard.grader.answer_values import is_right, read_value
from mcpyard.grader.wording import show_value
from mcpyard.verdict import AnswerStatus, Check


def check_answer(check: AnswerCheck, reply: str) -> Check:
    """Return whether a reply gives the right answer, and no other."""
    status, reason = _judge(check, reply)
    name = check.name or "the answer"
    return Check(name, status == "right", reason, check.credit, answer=status, score=check.score)


def _judge(check: AnswerCheck, reply: str) -> tuple[AnswerStatus, str]:
    """Return what the reply's answer comes to, and the reason unless it is right."""
    texts_by_value: dict[Hashable, str] = {}
    is_given = False
    unreadable_below = None
    for text, starts_sentence, is_below in dict.fromkeys(labelled_texts(reply)):
        if not starts_sentence and check.takes_any_text:
            continue  # Prose such as "my answer: see below" would read as a second value.

        value = read_value(check, text)
        if value is not None:
            texts_by_value.setdefault(value, text)
            is_given = is_given or starts_sentence
        elif starts_sentence and is_below:
            unreadable_below = text
        elif starts_sentence:
            return _malformed(check, text)

    if not is_given and unreadable_below is not None:
        return _malformed(check, unreadable_below)
    if not is_given:
        return "missing", f'No answer: the reply has no line "Answer: VALUE". It was {_shown(reply)}.'

    (value, text), *others = texts_by_value.items()
    if others:
        return "malformed", f"Malformed answer: the reply gives {_shown(text)} and {_shown(others[0][1])}."
    if is_right(check, value):
        return "right", ""

    tolerance = f" within {check.within:g}" if check.within else ""
    return "wrong", f"Expected the answer {_shown(check.written)}{tolerance}, but it was {_shown(text)}."


def _malformed(check: AnswerCheck, text: str) -> tuple[AnswerStatus, str]:
    return "malformed", f"Malformed answer: {_shown(text)} is not {check.form}."


def _shown(text: str) -> str:
    return show_value(text.strip().strip("*_` "))
