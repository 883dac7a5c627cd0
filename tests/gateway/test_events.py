from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from mcpyard.gateway.events import EventParser


@given(
    st.lists(st.lists(st.text("a :\u2028é"), min_size=1), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.data(),
)
def test_events_are_read_the_same_however_the_stream_is_cut(events, newline, data):
    lines = [line for event in events for line in (": comment", *(f"data: {text}" for text in event), "")]
    stream = ("\ufeff" + "".join(line + newline for line in lines)).encode()
    cuts = sorted({0, len(stream), *data.draw(st.lists(st.integers(0, len(stream))))})
    parser = EventParser(9999)
    found = [event for start, end in pairwise(cuts) for event in parser.feed(stream[start:end])]
    assert [event.data.decode() for event in found] == ["\n".join(event) for event in events]
