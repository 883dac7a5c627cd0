import pytest
from hypothesis import given
from hypothesis import strategies as st

import fuzz

EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), st.binary(max_size=4)), max_size=3)


@pytest.mark.parametrize("target", fuzz.SAMPLES, ids=lambda target: target.__name__)
@given(st.data(), EDITS)
def test_a_damaged_sample_is_read_or_refused(target, data, edits):
    sample = data.draw(st.sampled_from(fuzz.SAMPLES[target]))
    for place, length, new in edits:
        start = int(place * len(sample))
        sample = sample[:start] + new + sample[start + length :]
    target(sample)
