"""The matchers `only` and `same_json`, which hold a JSON value to more than some of its paths."""

import json

import pytest
from pydantic import ValidationError

from mcpyard.grader.values import Scope, matches
from mcpyard.matchers import Matcher

BEFORE = {"name": "Ann", "home": {"city": "Rome", "zip": 1}, "tags": [1, 2]}
MOVED = BEFORE | {"home": {"zip": 1, "city": "Oslo"}}
ONLY_CITY = Matcher.model_validate({"json": {"home.city": "Oslo"}, "only": True})


@pytest.mark.parametrize(
    ("after", "holds"),
    [
        (MOVED, True),
        (BEFORE, False),
        (MOVED | {"name": "Bo"}, False),
        (MOVED | {"pet": None}, False),
        (MOVED | {"tags": [2, 1]}, False),
        (MOVED | {"home": {"city": "Oslo"}}, False),
        (MOVED | {"home": {"city": "Oslo", "zip": True}}, False),
    ],
)
def test_only_lets_no_other_path_change(after, holds):
    assert matches(ONLY_CITY, json.dumps(after), Scope(before=json.dumps(BEFORE))) is holds


def test_only_lets_a_new_value_have_no_other_path():
    assert matches(ONLY_CITY, '{"home": {"city": "Oslo"}}')
    assert not matches(ONLY_CITY, json.dumps(MOVED))


@pytest.mark.parametrize(
    ("value", "holds"),
    [
        ('{"c":[],"a.b":1}', True),
        ({"a.b": 1, "c": []}, True),
        ('{"a.b": 1}', False),
        ("{", False),
        (None, False),
    ],
)
def test_same_json_ignores_spacing_and_the_order_of_keys(value, holds):
    assert matches(Matcher(same_json='{"a.b": 1, "c": []}'), value) is holds


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"only": True}, "goes with `json`"),
        ({"same_json": "{"}, "not valid JSON"),
        ({"same_json": "5"}, "or list"),
    ],
)
def test_a_matcher_that_cannot_work_is_refused(keys, why):
    with pytest.raises(ValidationError, match=why):
        Matcher.model_validate(keys)
