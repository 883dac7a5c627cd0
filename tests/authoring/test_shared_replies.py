"""One fixed reply for a whole set of tasks."""

from pathlib import Path

import pytest

from checked_tasks import LOOKED, QUESTION
from support import cli, json_lines


def shared_holes(*tasks, options=()):
    """Check tasks that are named a, b and c, and return the hole that the set shows in each."""
    for name, text in zip("abc", tasks, strict=False):
        Path(f"{name}.toml").write_text(QUESTION + text)
    found = {}
    for line in json_lines(cli("check", ".", "--json", *options).stdout):
        for hole in line["holes"]:
            if hole["name"] == "reply:shared":
                found[line["task"]] = hole
    return found


def saying(word):
    return f'reply = [{{ contains = "{word}" }}]\nsolution_reply = "A {word}."\n'


@pytest.mark.parametrize("options", [(), pytest.param(("--jobs", 2), marks=pytest.mark.e2e)])
def test_a_reply_that_passes_several_tasks_with_no_call_is_a_hole_in_each(options):
    found = shared_holes(saying("nut"), saying("scrap"), LOOKED + "answer.number = 2", options=options)
    assert list(found) == ["a", "b"]
    assert "with no call, passes this task and also b." in found["a"]["what"]
    assert "[[evidence]]" in found["a"]["fix"]


def test_a_list_of_answers_that_passes_after_the_same_reads_is_a_hole():
    found = shared_holes(LOOKED + saying("nut"), LOOKED + saying("scrap"))
    assert "after the same reads for every task" in found["b"]["what"]
    assert "[answer]" in found["b"]["fix"]


def test_tasks_with_one_answer_share_a_hole_only_if_they_need_no_evidence():
    two = "answer.number = 2\n"
    assert list(shared_holes(two, "answer.number = 3", two)) == ["a", "c"]
    assert not shared_holes(LOOKED + two, LOOKED + "answer.number = 3", LOOKED + two)


def test_the_hole_can_be_accepted_even_where_the_task_is_checked_alone():
    accept = 'accept = [{ hole = "reply:shared", because = "x" }]\n'
    assert list(shared_holes(saying("nut") + accept, saying("scrap"))) == ["b"]
    assert "[accept]" not in cli("check", "a.toml").stdout
