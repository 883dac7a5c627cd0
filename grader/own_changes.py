"""Work out the net changes of some calls, whatever other calls did to the same rows in between."""

from collections.abc import Iterable

from mcpyard.calls import Call
from mcpyard.changes import Change, canonical


def own_changes(calls: Iterable[Call]) -> list[Change]:
    """Return what these calls changed, with no cell that only another call wrote.

    Writes to one row merge into one change. If another call has overwritten a cell in between,
    and these calls write it again, that is a further change.
    """
    by_row: dict[bytes, list[Change]] = {}
    for call in calls:
        for change in call.changes:
            of_row = by_row.setdefault(canonical([change.table, change.key]), [])
            if of_row and _continues(of_row[-1], change):
                of_row += _merged(of_row.pop(), change)
            else:
                of_row.append(change)

    changes = []
    for of_row in by_row.values():
        changes += of_row
    return changes


def _continues(earlier: Change, later: Change) -> bool:
    """Return whether a later change found the cells that both write as the earlier one left them."""
    if earlier.after is None or later.before is None:
        return earlier.after is None and later.before is None
    overwritten = Change.between(later.table, later.key, earlier.after, later.before).columns
    return not set(overwritten) & set(earlier.columns) & set(later.columns)


def _merged(earlier: Change, later: Change) -> list[Change]:
    """Return the one change that two make, or none if the second undoes the first."""
    before = earlier.before
    after = later.after
    if earlier.after is not None and later.before is not None and later.after is not None:
        after = _with_cells(earlier.after, later.after, later.columns)
        if before is not None:
            first_written = set(later.columns) - set(earlier.columns)
            before = _with_cells(before, later.before, first_written)

    merged = Change.between(later.table, later.key, before, after)
    return [merged] if merged.columns else []


def _with_cells(row: dict[str, object], source: dict[str, object], names: Iterable[str]) -> dict[str, object]:
    """Return a row with some cells as another has them. A foreign server's rows may lack a cell."""
    row = dict(row)
    for name in names:
        if name in source:
            row[name] = source[name]
        else:
            row.pop(name, None)
    return row
