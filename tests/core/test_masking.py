from hypothesis import given
from hypothesis import strategies as st

from mcpyard.masking import Mask

SECRET = 'sk-te"st-0123456789abcdef' + "".join(map(str, range(100)))


@given(st.text(), st.text(), st.integers(12, len(SECRET)))
def test_a_secret_is_masked_whole_or_cut_short(before, after, kept):
    masked = Mask({"KEY": SECRET})({"a": [f"{before}{SECRET[:kept]}…{after}"]})
    assert masked == {"a": [f"{before}[$KEY]…{after}"]}


def test_a_public_text_is_spared_only_where_it_is_quoted_in_full():
    mask = Mask({"REGION": "europe"}).sparing({"europe-west"})
    assert mask(["europe-west", "europe-west, not europe", "europe"]) == [
        "europe-west",
        "europe-west, not [$REGION]",
        "[$REGION]",
    ]


def test_a_public_text_inside_a_secret_does_not_spare_it():
    mask = Mask({"TIER": "normal", "KEY": "sk-normal-0123456789"}).sparing({"normal"})
    assert mask("normal sk-normal-0123456789") == "normal [$KEY]"
