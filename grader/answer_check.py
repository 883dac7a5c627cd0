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
    # A label inside a sentence gives no answer, but its value still counts as a second one.
    texts_by_value: dict[Hashable, str] = {}
    has_answer = False
    prose_under_heading = None
    for text, starts_sentence, is_below in dict.fromkeys(labelled_texts(reply)):
        if not starts_sentence and check.takes_any_text:
            continue  # Prose such as "my answer: see below" would read as a second value.

        value = read_value(check, text)
        if value is not None:
            texts_by_value.setdefault(value, text)
        if not starts_sentence:
            continue

        if value is not None:
            has_answer = True
        elif is_below:
            prose_under_heading = text
        else:
            return _malformed(check, text)

    if not has_answer and prose_under_heading is not None:
        return _malformed(check, prose_under_heading)
    if not has_answer:
        return "missing", f'No answer: the reply has no line "Answer: VALUE". It was {_shown(reply)}.'

    values = list(texts_by_value)
    given = _shown(texts_by_value[values[0]])
    if len(values) > 1:
        second = _shown(texts_by_value[values[1]])
        return "malformed", f"Malformed answer: the reply gives {given} and {second}."
    if is_right(check, values[0]):
        return "right", ""

    expected = _shown(check.written)
    if check.within:
        expected += f" within {check.within:g}"
    return "wrong", f"Expected the answer {expected}, but it was {given}."


def _malformed(check: AnswerCheck, text: str) -> tuple[AnswerStatus, str]:
    return "malformed", f"Malformed answer: {_shown(text)} is not {check.form}."


def _shown(text: str) -> str:
    return show_value(text.strip().strip("*_` "))
