"""Draft the expectations that ask for what a solution changed, for an author to read and edit."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from mcpyard.authoring.equivalence import ComparableState
from mcpyard.errors import Where
from mcpyard.grader.cell_matchers import NOT_NULL
from mcpyard.grader.expecting import Entry, ExpectationWriter
from mcpyard.grader.times import seconds_after
from mcpyard.grader.traces import Versions, steps_to_cover
from mcpyard.grader.wording import show_wanted

_MINUTE = 60


def draft(state: ComparableState, only: Iterable[int] | None = None, part: Where = ()) -> str:
    """Return `[[expect]]` entries as TOML. `only` limits them to some changes and the rows they refer to."""
    return as_toml(draft_entries(state, only), part)


def draft_entries(
    state: ComparableState,
    only: Iterable[int] | None = None,
    *,
    known_names: Mapping[int, str] | None = None,
    reserved_names: Collection[str] = (),
) -> list[Entry]:
    """Return the expectations of a draft, which leaves random values and the time of a call free."""

    def steps_for(versions: Versions) -> int:
        """Give a time the rest of its minute, unless the agent has chosen its seconds."""
        offset = seconds_after(state.clock, versions)
        ticks = state.trace.writes
        if offset is None or offset % _MINUTE == 0:
            ticks = max(ticks, _MINUTE)
        return steps_to_cover(ticks)

    def leaves_free(versions: Versions, matcher: Any) -> bool:
        return matcher == NOT_NULL or seconds_after(state.clock, versions) == 0

    writer = ExpectationWriter(
        state.trace,
        steps_for,
        only=only,
        known_names=known_names,
        reserved_names=reserved_names,
        leaves_free=leaves_free,
    )
    return writer.entries()


def as_toml(entries: list[Entry], part: Where = ()) -> str:
    """Return expectations as `[[expect]]` tables, or as those of the turn at the place `part`."""
    header = f"[[{part[0]}.expect]]\n" if part else "[[expect]]\n"
    tables = []
    for entry in entries:
        lines = [f"{key} = {show_wanted(value, _toml)}\n" for key, value in entry.items()]
        tables.append(header + "".join(lines))
    return "\n".join(tables)


def as_toml_value(value: Any) -> str:
    """Return a JSON value with no null in it, such as an expectation, as one line of TOML."""
    return show_wanted(value, _toml)


def _toml(value: Any) -> str:
    """Return a scalar as TOML. Text with quotes or backslashes is written without escapes if it can be."""
    needs_escapes = isinstance(value, str) and ('"' in value or "\\" in value)
    if needs_escapes and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")  # TOML has no bare DEL.
