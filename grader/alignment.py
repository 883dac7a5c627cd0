"""Find each row of one replay in another, where its key may differ."""

from collections import Counter
from collections.abc import Hashable, Sequence

from mcpyard.changes import Change, Row, canonical


def aligned_rows(changes: Sequence[Change], others: Sequence[Change]) -> list[Row] | None:
    """Return each change's row as the other replay left it, or None if that replay did other work.

    Both are in the order of writing, which is how added rows are paired. A seeded row is paired by its key.
    """
    own = dict(zip(_places(changes), changes, strict=True))
    other = dict(zip(_places(others), others, strict=True))
    for place in own.keys() ^ other.keys():
        # A changed row may be missing, because a time can happen to equal the seed's.
        if (own.get(place) or other[place]).kind != "changed":
            return None

    rows = []
    for place, change in own.items():
        row = other[place].after if place in other else change.before
        rows.append(row or {})
    return rows


def _places(changes: Sequence[Change]) -> list[Hashable]:
    added: Counter[str] = Counter()
    places: list[Hashable] = []
    for change in changes:
        if change.kind == "added":
            added[change.table] += 1
            places.append((change.table, added[change.table]))
        else:
            places.append((change.table, change.kind, canonical(change.key)))
    return places
