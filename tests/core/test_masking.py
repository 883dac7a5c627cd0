from hypothesis import given
from hypothesis import strategies as st

from mcpyard.masking import Mask

SECRET = 'sk-te"st-0123456789abcdef' + "".join(map(str, range(100)))


@given(st.text(), st.text(), st.integers(12, len(SECRET)))
def test_a_secret_is_masked_whole_or_cut_short(before, after, kept):
    masked = Mask({"KEY": SECRET})({"a": [f"{before}{SECRET[:kept]}…{after}"]})
    assert masked == {"a": [f"{before}[$KEY]…{after}"]}
