"""Named scores, which any check can count for, and which never gate the main score."""

import pytest

from mcpyard import Episode, InputError, Task

BOLT = {"added": "items", "row": {"name": "bolt"}, "name": "bolt"}
NUT = {"added": "items", "row": {"name": "nut"}}


def task(**keys):
    return Task(**{"prompt": "p", "environment": "items", "expect": [BOLT]} | keys)


def graded(task, *items, reply=""):
    episode = Episode(task)
    for item in items:
        episode.call("items_add_item", item=item)
    return episode.grade(reply)


@pytest.mark.parametrize("partial_credit", [False, True])
def test_each_kind_of_check_can_fail_without_failing_the_episode(partial_credit):
    scored = task(
        partial_credit=partial_credit,
        expect=[NUT | {"score": "rows"}, BOLT],
        answer={"number": 1, "score": "words"},
        reply=[{"contains": "thanks", "score": "words"}],
        evidence=[{"fact": "f", "result": {"json": {"count": 2}}, "score": "looked"}],
        calls=[{"count": 2, "score": "calls"}],
        sql=[{"query": "SELECT count(*) FROM items", "returns": 2, "score": "sql"}],
    )
    names = ["rows", "words", "looked", "calls", "sql"]

    plain = graded(scored, "bolt", reply="thanks")
    assert (plain.passed, plain.score, plain.reasons, plain.answer) == (True, 1, [], "missing")
    assert plain.scores == dict.fromkeys(names, 0)

    full = graded(scored, "bolt", "nut", reply="thanks\nAnswer: 1")
    assert (full.score, full.scores) == (1, dict.fromkeys(names, 1))

    only_the_extra = graded(scored, "nut")
    assert (only_the_extra.score, only_the_extra.scores["rows"]) == (0, 1)
    assert graded(scored, "bolt", "nut", "nut").score == 0


def test_a_named_score_takes_no_row_from_the_main_one():
    verdict = graded(task(expect=[{"added": "items", "score": "any"}, BOLT]), "bolt")
    assert (verdict.score, verdict.scores) == (1, {"any": 1})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"calls": [{"score": "a", "required": True}]}, "required: a named score has no part"),
        ({"calls": [{"score": "=cmd()"}]}, r"calls\[1\].score"),
        (
            {"expect": [BOLT | {"score": "a"}, NUT | {"row": {"id": {"ref": "bolt.id"}}}]},
            "only for a named score",
        ),
    ],
)
def test_keys_that_make_no_sense_with_a_named_score_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        task(**keys)
