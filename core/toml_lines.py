"""Find the line of a value in a TOML or JSON text, since neither parser reports positions.

The search is by patterns, and a miss only misplaces the line number of an error.
"""

import re
from collections import Counter
from collections.abc import Iterator

from mcpyard.errors import Where

_HEADER_OR_KEY = re.compile(r"^[ \t]*(?:(\[\[?)([\w. \"'-]+)\]|[\"']?([\w-]+)[\"']?[ \t]*[=.])", re.MULTILINE)
_STRING = r"\"(?:[^\"\\\n]|\\.)*\"|'[^'\n]*'"
_NAME_IN_HEADER = re.compile(rf"{_STRING}|[\w-]+")
_TOKEN = re.compile(rf"{_STRING}|#.*|[\w$-]+|[\[\]{{}},]")


def find_line(text: str, where: Where) -> int:
    """Return the line of a value, or of the nearest thing around it."""
    offset = 0
    depth = 0
    for place, start in _places(text):
        if len(place) > depth and place == where[: len(place)]:
            offset = start
            depth = len(place)

    for part in where[depth:]:
        offset = _find_inline(text, offset, part)
    return text.count("\n", 0, offset) + 1


def _places(text: str) -> Iterator[tuple[Where, int]]:
    """Yield each table header and each key that starts a line, with its offset."""
    table: Where = ()
    array_lengths: Counter[Where] = Counter()
    for match in _HEADER_OR_KEY.finditer(text):
        bracket, header, key = match.groups()
        if key:
            yield (*table, key), match.start(3)
            continue

        table = ()
        names = [name.strip("\"'") for name in _NAME_IN_HEADER.findall(header)]
        for position, name in enumerate(names, 1):
            table = (*table, name)
            if bracket == "[[" and position == len(names):
                array_lengths[table] += 1
            yield table, match.start(2)
            if table in array_lengths:
                table = (*table, array_lengths[table] - 1)
                yield table, match.start(2)


def _find_inline(text: str, offset: int, part: str | int) -> int:
    """Return the offset of a key or an index in the first `{...}` or `[...]` from `offset` on."""
    depth = 0
    index = -1
    starts_entry = False
    for match in _TOKEN.finditer(text, offset):
        token = match[0]
        if token.startswith("#"):
            continue
        if starts_entry:
            index += 1
            if part in (index, token.strip("\"'")):
                return match.start()

        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
            if depth <= 0:
                break
        starts_entry = depth == 1 and token in ("[", "{", ",")
    return offset
