"""Comparing JSON values."""

import json

from hypothesis import given
from hypothesis import strategies as st

from mcpyard.interop.json_diff import differences

JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.text("ab", max_size=1),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab", max_size=1), inner),
    max_leaves=4,
)


@given(JSON, JSON)
def test_two_values_differ_exactly_when_their_json_does(one, other):
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert same == (not list(differences(one, other, "x")))
    assert not list(differences(one, one, "x"))


def test_a_client_may_add_keys_to_a_result_but_not_to_its_structured_content():
    sent = {"structuredContent": {"a": 1}}
    reported = {"structuredContent": {"a": 1, "b": 2}, "isError": False}
    found = list(differences(sent, reported, "result", exact=False))
    assert found == ['result.structuredContent has gained "b"']
