"""Find the `Answer:` labels in a reply, each with the text that it introduces, in linear time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcpyard.answers import LABEL, MARKS

_LINE_START = re.compile(r"[\W_]*+(?:[0-9]++[.)][\W_]*+)?")
"""What may come before a label on its line: anything but words, such as a bullet or a heading mark."""
_SENTENCE_ENDS = (".", "!", "?")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*+m")
_FENCE = re.compile(r"\s*+(?:`{3,}+|~{3,}+)\w*+\s*+")
_BULLET = re.compile(r"\s*+(?:[-+*\u2022]|[0-9]++[.)])\s++")


class Labelled(NamedTuple):
    """The text after one `Answer:` label."""

    text: str
    starts_sentence: bool
    """Whether the label starts a line or a sentence, unlike the one in "Another answer: 15"."""
    is_below: bool
    """Whether the text is on the lines below, so that the label may be only a heading over prose."""


def labelled_texts(reply: str) -> Iterator[Labelled]:
    """Yield the text after each label: the rest of its line or, if that is empty, the paragraph below."""
    lines = _TERMINAL_COLOUR.sub("", reply).splitlines()
    for index, line in enumerate(lines):
        labels = list(_labels_in(line))
        for number, (starts_sentence, rest) in enumerate(labels, 1):
            value = rest.strip().strip(MARKS)
            is_last = number == len(labels)
            if not is_last:
                yield Labelled(rest, starts_sentence, is_below=False)
            elif not value or _FENCE.fullmatch(rest):
                yield Labelled(_paragraph(lines, index + 1), starts_sentence, is_below=True)
            elif _is_unclosed_json(value):
                yield Labelled(rest + _paragraph(lines, index + 1), starts_sentence, is_below=False)
            else:
                yield Labelled(rest, starts_sentence, is_below=False)


def _labels_in(line: str) -> Iterator[tuple[bool, str]]:
    """Yield whether each label of a line starts a sentence, and the text up to the next label or the end."""
    before, *rests = LABEL.split(line)
    starts_line = bool(_LINE_START.fullmatch(before))
    for rest in rests:
        yield starts_line or before.rstrip().rstrip(MARKS).endswith(_SENTENCE_ENDS), rest
        starts_line = False
        before = rest


def _is_unclosed_json(value: str) -> bool:
    return value.startswith(("{", "[")) and not value.removesuffix(".").rstrip(MARKS).endswith(("}", "]"))


def _paragraph(lines: list[str], start: int) -> str:
    """Return the next paragraph or code block as one line. The items of a list get commas between them."""
    parts: list[str] = []
    for index in range(start, len(lines)):
        line = lines[index]
        is_boundary = not line.strip() or _FENCE.fullmatch(line)
        if LABEL.search(line) or (is_boundary and parts):
            break
        if is_boundary:
            continue

        if bullet := _BULLET.match(line):
            line = line[bullet.end() :]
            if parts:
                parts.append(",")
        parts.append(line)
    return " ".join(parts)
