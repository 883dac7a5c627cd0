from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpyard.stable_random import StableRandom


def draws(random):
    order = list(range(5))
    random.shuffle(order)
    return [
        order,
        random.randint(1, 100),
        random.choice("abcdef"),
        random.sample(range(10**9), 2),
        random.choices("abc", [1, 0, 3], k=4),
        random.randrange(10**30),
    ]


def test_the_draws_are_pinned_because_every_instance_depends_on_them():
    assert draws(StableRandom("name-0001")) == [
        [2, 0, 3, 4, 1],
        61,
        "f",
        [519214146, 177850827],
        ["a", "c", "c", "c"],
        928223355649857809314861951066,
    ]


@settings(max_examples=50)
@given(st.integers(-20, 20), st.integers(-20, 20), st.integers(-4, 4).filter(bool))
def test_randrange_gives_just_the_members_of_the_range(start, stop, step):
    random = StableRandom(0)
    if not range(start, stop, step):
        with pytest.raises(ValueError, match="nothing to choose"):
            random.randrange(start, stop, step)
        return
    assert {random.randrange(start, stop, step) for _ in range(400)} == set(range(start, stop, step))


def test_every_order_of_a_sample_is_about_as_likely():
    random = StableRandom(0)
    counts = Counter(tuple(random.sample("abcd", 3)) for _ in range(2400))
    assert len(counts) == 24
    assert 65 < min(counts.values()) < max(counts.values()) < 135


def test_a_set_is_refused_because_its_order_differs_between_processes():
    with pytest.raises(TypeError, match="Sort a set"):
        StableRandom(0).sample({"a", "b"}, 1)
