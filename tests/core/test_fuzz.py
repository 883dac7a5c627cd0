import pytest
from fuzz_targets import find_target, target_names
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz import with_one_value_changed

EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), st.binary(max_size=4)), max_size=2)


@pytest.mark.parametrize("name", target_names())
def test_each_sample_is_read(name):
    target = find_target(name)
    assert all(target(sample) for sample in target.samples)


@pytest.mark.parametrize("name", target_names())
@settings(max_examples=20)
@given(st.randoms(use_true_random=True), EDITS)
def test_a_damaged_sample_is_read_or_refused(name, random, edits):
    target = find_target(name)
    sample = with_one_value_changed(random.choice(target.samples), random)
    for place, length, new in edits:
        start = int(place * len(sample))
        sample = sample[:start] + new + sample[start + length :]
    target(sample)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("files.run_folder", '"attempts": 2', f'"attempts": {10**19}'),
        ("files.run_folder", '"attempts": 2', f'"attempts": {10**400}'),
        ("files.run_folder", '{"input": 1, "output": 1}', "{}"),
        ("files.config", "[command]", f'[images]\nwheels = "{"a" * 300}"\n[command]'),
        ("peers.a2a_client", '"id": 1', '"id": NaN'),
        ("peers.driver_report", "1.5", "NaN"),
        ("peers.driver_report", "#/$defs/s", "#/$id"),
    ],
    ids=lambda text: text[:30],
)
def test_an_input_that_once_failed_is_read_or_refused(name, old, new):
    target = find_target(name)
    assert old.encode() in target.samples[0]
    target(target.samples[0].replace(old.encode(), new.encode()))
