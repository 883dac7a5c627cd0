"""Replies that give a wrong number."""

import pytest

from checked_tasks import ITEMS, holes


@pytest.mark.parametrize(
    ("check", "found", "through"),
    [
        ("{ number = 12 }", None, ""),
        ('{ contains = ["3", "12"] }', None, ""),
        ('{ contains = "A-7" }', None, ""),
        ("{ pattern = '12' }", "reply:12", "112 for 12"),
        (r"{ pattern = '\b12' }", "reply:12", "121 for 12"),
        ("{ number = { min = 10 } }", "reply:12", "13 for 12"),
        (r"{ pattern = ' \d' }", "reply:all", "every number"),
        ("{ number = 12 }, { pattern = 'shelf 3' }", "reply:3", "31 for 3"),
    ],
)
async def test_a_reply_check_that_takes_a_wrong_number_is_a_hole(check, found, through):
    task = f'{ITEMS}solution = [{{ tool = "list_items" }}]\nreply = [{check}]\n'
    task += 'solution_reply = "In A-7, shelf 3 holds 12."\n'
    assert [(name, through in hole.what) for name, hole in (await holes(task)).items()] == (
        [(found, True)] if found else []
    )
    assert not await holes(task + 'accept = [{ hole = "reply:*", because = "near enough" }]')


async def test_one_number_is_not_mistaken_for_the_next():
    task = f'{ITEMS}solution = [{{ tool = "list_items" }}]\nreply = [{{ contains = "4" }}]\n'
    assert not await holes(task + 'solution_reply = "Shelf 3 holds 4."')
