from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpyard.gateway.events import EventParser
from mcpyard.gateway.wire import HttpError


@given(
    st.lists(st.lists(st.text("a :\u2028é\x0b\x0c\x1c\x85"), min_size=1), max_size=4),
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


@pytest.mark.parametrize(
    "pieces", [[b"data: 12345\n\n"], [b"data: 1\n", b"data: 2\n"], [b"data: 1", b"2345"]]
)
def test_an_event_over_the_limit_is_refused_even_before_its_end(pieces):
    parser = EventParser(10)
    assert len(parser.feed(b"data: 1234\n\n" * 3)) == 3
    for piece in pieces[:-1]:
        parser.feed(piece)
    with pytest.raises(HttpError, match="larger than 10 bytes"):
        parser.feed(pieces[-1])
