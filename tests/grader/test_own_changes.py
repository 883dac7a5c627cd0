"""One party's net changes, among the writes of several."""

from hypothesis import given, settings
from hypothesis import strategies as st

from mcpyard.calls import Call
from mcpyard.changes import Change
from mcpyard.grader.own_changes import own_changes

START = {"a": 0, "b": 0}
cells = st.dictionaries(st.sampled_from("ab"), st.integers(0, 2), min_size=1)


def play(writes, start=START):
    """The agent's changes and the last row, after some (actor, cells) writes. No cells removes the row."""
    row = start
    calls = []
    for by, written in writes:
        after = None if written is None else (row or START) | written
        if after != row and by == "agent":
            calls.append(Call(len(calls) + 1, "write", {}, changes=[Change.between("t", {}, row, after)]))
        row = after
    return own_changes(calls), row


@settings(max_examples=60)
@given(st.lists(st.none() | cells, max_size=6), st.sampled_from([START, None]))
def test_alone_they_are_the_net_changes(writes, start):
    changes, row = play([("agent", written) for written in writes], start)
    assert changes == ([] if row == start else [Change.between("t", {}, start, row)])


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["agent", "world"]), st.integers(0, 2)), max_size=8))
def test_a_cell_that_only_the_world_writes_is_never_the_agents(writes):
    changes, row = play([(by, {"a" if by == "agent" else "b": value}) for by, value in writes])
    assert [change.columns for change in changes] == ([["a"]] if row["a"] else [])
    assert all(change.after["a"] == row["a"] for change in changes)


def test_the_worlds_write_to_the_same_cell_is_not_credited():
    changes, _ = play([("agent", {"a": 1}), ("world", {"a": 11}), ("agent", {"a": 12})])
    assert [(change.before["a"], change.after["a"]) for change in changes] == [(0, 1), (11, 12)]


def test_the_world_takes_nothing_from_the_agent():
    [added], _ = play([("agent", {"a": 1}), ("world", {"a": 2}), ("world", None)], start=None)
    assert (added.kind, added.after["a"]) == ("added", 1)
