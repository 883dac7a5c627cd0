"""Find the columns that hold times, random values or generated ids, by replaying the solution."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from mcpyard.changes import Change, Row
from mcpyard.env_server.episode import Episode
from mcpyard.errors import ScriptError
from mcpyard.task import Task

MILLISECONDS_FROM = 1e11
_ID_GAP = 2**44

Place = tuple[str, str]
"""A table and a column."""


@dataclass(frozen=True)
class StateFacts:
    """What is known about a task's tables, for telling the agent's choices from ids, times and chance."""

    clock: float
    """The time at which an episode starts, in seconds since 1970."""
    sample: dict[str, list[Row]]
    """The first rows of each table of the seed."""
    ids: dict[str, dict[str, str]] | None
    """As in `Catalog.ids`."""
    volatile: dict[Place, set[float]] | None
    """What `volatile_columns` returned, or None in a sandbox, where the clock can't be moved."""
    tables_with_chosen_keys: frozenset[str] = frozenset()
    """The tables whose keys look generated, but come from an argument."""


def volatile_columns(plain: Episode) -> dict[Place, set[float]]:
    """Return the columns that the clock or chance fills, each with its times' offsets from their calls."""
    task = plain.task
    before = _written(plain)
    found: dict[Place, set[float]] = {}
    for other in (_written(played(task, skipped)) for skipped in (1, 2, 3)):
        for place, values in before.items():
            has_as_many_rows = other[place].total() == values.total()
            if has_as_many_rows and other[place] != values:
                found[place] = set()
    for tick, call in enumerate(call for call in plain.calls if call.changes):
        for place, value in _cells(call.changes):
            if place in found:
                found[place].add(timestamp(value) - task.clock.timestamp() - tick)
    return found


def id_columns(plain: Episode, declared: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """Return `Catalog.ids`, with the columns that hold another table's ids without a foreign key."""
    makers = dict(enumerate((table for table, ids in declared.items() if table in ids.values()), 1))
    episode = played(plain.task, 0, [(table, number * _ID_GAP) for number, table in makers.items()])
    added = [change for change in plain.changes() if change.kind == "added"]
    new_ids = {(change.table, *change.key.values()) for change in added if change.table in makers.values()}

    sources = defaultdict(set)
    unmoved = defaultdict(set)
    for change in episode.changes():
        for place, value in _cells([change]):
            if not isinstance(value, int):
                continue
            maker = makers.get(value // _ID_GAP) if value % _ID_GAP < 10**6 else None
            if maker and (maker, [value]) != (change.table, [*change.key.values()]):
                sources[place].add(maker)
            elif not maker:
                unmoved[place].add(value)

    found = {table: dict(ids) for table, ids in declared.items()}
    for (table, column), (maker, *others) in sources.items():
        # A column that also holds other tables' ids could pass one of those for a new row's.
        if not others and new_ids.isdisjoint((maker, value) for value in unmoved[table, column]):
            found[table][column] = maker
    return found


def timestamp(value: Any) -> float:
    """Return a value as seconds since 1970, or NaN if it is not a time."""
    if isinstance(value, int | float):
        return value / 1000 if value > MILLISECONDS_FROM else value
    try:
        moment = datetime.fromisoformat(value if isinstance(value, str) and ":" in value else "")
    except ValueError:
        return float("nan")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def played(task: Task, skipped: int = 0, last_ids: Iterable[tuple[str, int]] = ()) -> Episode:
    """Return an episode that has played the solution, with the clock and the ids moved on first if asked."""
    episode = Episode(task)
    episode.skip(skipped)
    for table, last in last_ids:
        episode.skip_ids(table, last)
    with suppress(ScriptError):
        episode.play()
    return episode


def _written(episode: Episode) -> defaultdict[Place, Counter[str]]:
    """Count the values in each column of the changed rows."""
    values = defaultdict[Place, Counter[str]](Counter)
    for change in episode.changes():
        for column, value in (change.after or {}).items():  # The first write may store the seed's own time.
            values[change.table, column][repr(value)] += 1
    return values


def _cells(changes: Iterable[Change]) -> Iterator[tuple[Place, Any]]:
    for change in changes:
        for column in change.columns if change.after else ():
            yield (change.table, column), (change.after or {})[column]
