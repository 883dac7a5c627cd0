"""A foreign server's state as tables."""

from hypothesis import given
from hypothesis import strategies as st

from mcpyard.bridges.tables import as_table, changes_between
from mcpyard.changes import canonical

CELLS = st.none() | st.booleans() | st.integers(0, 2) | st.lists(st.integers(0, 1), max_size=1)
ROWS = st.lists(st.dictionaries(st.sampled_from(["id", "a"]), CELLS) | st.integers(0, 1), max_size=6)


@given(ROWS, ROWS)
def test_the_changes_always_lead_from_one_reading_to_the_next(before, after):
    old, new = as_table(before), as_table(after)
    rows = list(map(canonical, old.rows))
    changes = changes_between({"t": old}, {"t": new}, {})
    for change in changes:
        assert canonical(change.before) != canonical(change.after)
        if change.before is not None:
            rows.remove(canonical(change.before))
    rows += [canonical(change.after) for change in changes if change.after is not None]
    assert sorted(rows) == sorted(map(canonical, new.rows))
    assert changes == changes_between({"t": as_table(before[::-1])}, {"t": as_table(after[::-1])}, {})
