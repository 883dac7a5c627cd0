"""Numbers in free text, as the `number` and `contains` matchers read them."""

import random
import time
from decimal import Decimal

import pytest

from mcpyard.grader.numbers import numbers_in
from mcpyard.grader.values import matches
from mcpyard.matchers import Matcher


@pytest.mark.parametrize(
    ("number", "right", "wrong"),
    [
        (8276.23, ["The refund is $8,276.23.", "8276.230"], ["8,276", "18,276.23", "-$8,276.23"]),
        (0, ["You spent $0.00", "Count: 0."], ["0.01", "100"]),
        (170, ["It is order 000000170"], ["1700", "0.170"]),
        (13, ["_13_", "13, see A14", "是13个"], ["See shelf A13", "13k", "13.5k", "A1.13"]),
        (-50, ["It is \u221250", "-$50"], ["50"]),
        (3600, ["$15 \\times 240 = 3{,}600$"], ["3,6000"]),
    ],
)
def test_both_matchers_read_a_number_as_people_write_it(number, right, wrong):
    for matcher in (Matcher(number=number), Matcher(contains=str(number))):
        assert [text for text in right + wrong if matches(matcher, text)] == right


def test_a_code_is_no_number_and_a_unit_may_stand_apart():
    assert [matches(Matcher(contains="007"), text) for text in ("agent 007", "agent 7")] == [True, False]
    texts = ["64GB", "64 GB", "64\xa0gb", "64-GB", "164 GB", "6.64GB", "64 GBit"]
    for phrase in ("64GB", "64 GB"):
        assert [text for text in texts if matches(Matcher(contains=phrase), text)] == texts[:4]


def test_the_numbers_of_a_text_are_those_written_into_it():
    chance = random.Random(0)
    for _ in range(500):
        numbers = [Decimal(chance.randint(-(10**10), 10**10)) / 100 for _ in range(4)]
        words = []
        for number in numbers:
            form = chance.choice(["{:,}", "{:.4f}", "{:016}", "${:,.2f}", "**{}**", "({}).", "{}%,"])
            decoy = chance.choice(["A{}", "{}k", "v{}.5", "and"])
            words += [form.format(number), decoy.format(chance.randrange(1000))]
        assert list(numbers_in(" ".join(words))) == numbers


@pytest.mark.parametrize("unit", ["9", "1,000", "1.", "-$", "1k", "2 ", " "])
def test_a_mebibyte_takes_linear_time(unit):
    text = "64" + unit * (2**20 // len(unit))
    began = time.process_time()
    assert not matches(Matcher(one_of=[{"number": 13}, {"contains": "13"}, {"contains": "64 GB"}]), text)
    assert time.process_time() - began < 20  # A quadratic parser would take hours.
