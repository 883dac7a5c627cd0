"""Wrong, doubled and wordy forms of a typed answer."""

import pytest

from mcpyard.answers import AnswerValue
from mcpyard.authoring.answer_mutants import wrong_values

from checked_tasks import LOOKED, QUESTION, holes


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ({"number": 0}, ["1", "-1"]),
        ({"number": 2.5}, ["3.5", "1.5", "5.0", "-2.5"]),
        ({"date": "2026-01-01"}, ["2026-01-02", "2025-12-31"]),
        ({"choice": "b", "among": ["a", "b", "c"]}, ["a", "c"]),
        ({"set": ["a", "b"], "among": ["a", "b", "c"]}, ["b", "a", "a, b, c"]),
        ({"set": []}, ["something else"]),
        ({"text": "Ann"}, ["not Ann", "Ann 2"]),
        (
            {"fields": {"n": {"number": 0}, "s": {"set": []}}},
            ['{"n": "1", "s": "none"}', '{"n": "0", "s": "something else"}', '{"n": "-1", "s": "none"}'],
        ),
    ],
)
def test_each_type_has_its_wrong_values(right, wrong):
    assert list(wrong_values(AnswerValue(**right))) == wrong


@pytest.mark.parametrize(
    "answer",
    [
        "number = 2",
        "number = 1e300",
        "number = 8276.23, within = 0.01, unit = 'kg'",
        "date = 2026-01-08",
        "choice = 'no', among = ['yes', 'no']",
        "set = ['nut', 'scrap']",
        "set = [1, 2]",
        "set = []",
        "text = 'nut'",
        "fields = { count.number = 2, names.set = ['nut', 'scrap'] }",
    ],
)
async def test_a_typed_answer_with_evidence_has_no_hole(answer):
    assert not await holes(f"{QUESTION}{LOOKED}answer = {{ {answer} }}")


@pytest.mark.parametrize(
    "answer", ["number = 2, within = 1", "fields.share = { number = 0.2, within = 0.5 }"]
)
async def test_a_wide_tolerance_is_a_hole(answer):
    [hole] = (await holes(f"{QUESTION}{LOOKED}answer = {{ {answer} }}")).values()
    assert (hole.name, hole.where, "`within`" in hole.fix) == ("answer:wrong", ("answer",), True)


async def test_a_second_answer_that_a_broken_grader_takes_is_a_hole(monkeypatch):
    monkeypatch.setattr("mcpyard.grader.answer_check.labelled_texts", last_label_only)
    assert list(await holes(f"{QUESTION}{LOOKED}answer.number = 2")) == ["answer:two"]


def last_label_only(reply):
    return [(text.split("\n")[0], True, False) for text in reply.split("Answer:")[1:][-1:]]


async def test_a_reply_check_that_forbids_prose_around_the_answer_is_a_hole():
    found = await holes(f"{QUESTION}{LOOKED}answer.number = 2\nreply = [{{ number = 2 }}]")
    assert [(name, hole.where) for name, hole in found.items()] == [("answer:prose", ("reply",))]
