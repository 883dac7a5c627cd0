"""Find what in a solution's rows is not its own choice, by playing it later and with other ids."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from mcpyard.changes import Change
from mcpyard.env_server.episode import Episode
from mcpyard.errors import ScriptError
from mcpyard.task import Task

MILLISECONDS_FROM = 1e11
_ID_GAP = 2**44

Place = tuple[str, str]
"""A table and a column."""


def varying_columns(plain: Episode) -> dict[Place, set[float]]:
    """Those that are filled from the clock or by chance, each with how far its times lie from their calls."""
    task, before, found = plain.task, _written(plain), dict[Place, set[float]]()
    for other in (_written(played(task, skipped)) for skipped in (1, 2, 3)):
        for place, values in before.items():
            if other[place] != values and other[place].total() == values.total():  # Or it went another way.
                found[place] = set()
    for tick, call in enumerate(call for call in plain.calls if call.changes):
        for place, value in _cells(call.changes):
            if place in found:
                found[place].add(timestamp(value) - task.clock.timestamp() - tick)
    return found


def id_columns(plain: Episode, declared: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """`Catalog.ids`, and the columns that hold another table's ids with no foreign key to say so."""
    makers = dict(enumerate((table for table, ids in declared.items() if table in ids.values()), 1))
    episode = played(plain.task, 0, [(table, number * _ID_GAP) for number, table in makers.items()])
    added = [change for change in plain.changes() if change.kind == "added"]
    new_ids = {(change.table, *change.key.values()) for change in added if change.table in makers.values()}
    sources, unmoved = defaultdict(set), defaultdict(set)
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
    """Seconds since 1970, or NaN for what is no time."""
    if isinstance(value, int | float):
        return value / 1000 if value > MILLISECONDS_FROM else value
    try:
        moment = datetime.fromisoformat(value if isinstance(value, str) and ":" in value else "")
    except ValueError:
        return float("nan")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def played(task: Task, skipped: int = 0, last_ids: Iterable[tuple[str, int]] = ()) -> Episode:
    """The solution's episode. With nothing skipped, it is the `plain` one."""
    episode = Episode(task)
    episode.skip(skipped)
    for table, last in last_ids:
        episode.skip_ids(table, last)
    with suppress(ScriptError):
        episode.play()
    return episode


def _written(episode: Episode) -> defaultdict[Place, Counter[str]]:
    values = defaultdict[Place, Counter[str]](Counter)
    for change in episode.changes():
        for column, value in (change.after or {}).items():  # The first write may store the seed's own time.
            values[change.table, column][repr(value)] += 1
    return values


def _cells(changes: Iterable[Change]) -> Iterator[tuple[Place, Any]]:
    for change in changes:
        for column in change.columns if change.after else ():
            yield (change.table, column), (change.after or {})[column]
