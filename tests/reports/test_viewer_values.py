"""How the viewer writes a changed row."""

from hypothesis import given
from hypothesis import strategies as st

from mcpyard import Change
from mcpyard.reports.viewer.values import changes_data


def shown_edit(before, after):
    change = Change.between("t", {}, {"text": before}, {"text": after})
    return changes_data([change])["changes"][0]["cells"][0][1:]


def test_a_long_text_is_shown_from_just_before_its_edit():
    start = "…" + "a" * 37
    assert shown_edit("a" * 900 + "nut", "a" * 900 + "nut ") == [f'{start}nut"', f'{start}nut "']


@given(st.integers(0, 1200), st.text(max_size=3), st.text(min_size=1, max_size=3), st.integers(0, 1200))
def test_an_edit_never_reads_as_no_change(length_before, old, added, length_after):
    head = "a" * length_before
    tail = "z" * length_after
    before, after = shown_edit(f"{head}{old}<{tail}", f"{head}{old}{added}>{tail}")
    assert before.partition("… (")[0] != after.partition("… (")[0]
