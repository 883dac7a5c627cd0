"""Which holes mutation testing finds."""

from pathlib import Path

import pytest

from checked_tasks import ADD_TWO, BOLT, DESK, FILE_TWO, ITEMS, PIN, TICKETS, holes


@pytest.mark.parametrize(
    ("checks", "found"),
    [
        (f"expect = [{BOLT}, {PIN}]", set()),
        (
            f"expect = [{BOLT}]\nallow = [{PIN[:-1]}, count = 1 }}]",
            {"drop:2", "stop:1", "extra:items_remove_item"},
        ),
        (
            f"expect = [{BOLT[:-1]}, count = {{ min = 1 }} }}, {PIN}]",
            {"repeat:1", "argument:1.times", "extra:items_add_item"},
        ),
        (f'expect = [{BOLT}, {{ added = "items" }}]', {"argument:2.item", "extra:items_rename_item"}),
        (f'expect = [{BOLT}, {PIN}]\nallow = [{{ removed = "items" }}]', {"extra:items_remove_item"}),
        (f'expect = [{BOLT}, {{ added = "items", row = {{ id = 4, name = "pin" }} }}]', {"reorder:2"}),
        (f"expect = [{BOLT}]", {"solution"}),
        (
            f'expect = [{BOLT}, {PIN}]\npartial_credit = true\nsql = [{{ query = "SELECT 1", returns = 1 }}]',
            {"nothing"},
        ),
        (f'expect = [{BOLT}, {PIN}]\naccept = [{{ hole = "dorp:1", because = "x" }}]', {"accept"}),
    ],
    ids=lambda value: " ".join(sorted(value)) if isinstance(value, set) else "",
)
async def test_each_kind_of_hole_is_found_and_no_other(checks, found):
    assert set(await holes(ITEMS + ADD_TWO + checks)) == found


async def test_an_order_that_the_task_asks_for_is_no_hole():
    calls = (
        'calls = [{ tool = "items_add_item", arguments = { item = "bolt" }, before = "items_remove_item" }]'
    )
    solution = ADD_TWO.replace(
        'add_item", arguments = { item = "pin"', 'remove_item", arguments = { item = "nut"'
    )
    assert not await holes(
        f'{ITEMS}{solution}{calls}\nexpect = [{BOLT}, {{ removed = "items", where.id = 1 }}]'
    )


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("", "doing nothing"),
        ('reply = [{ pattern = "Done|nut" }]', "Done."),
        ('reply = [{ pattern = "it|nut" }]', "prompt"),
    ],
)
async def test_a_question_needs_a_check_that_only_an_answer_passes(check, words):
    hole = (await holes(f'{ITEMS}solution = [{{ tool = "list_items" }}]\n{check}'))["nothing"]
    assert words in hole.what
    assert "[answer]" in hole.fix


async def test_a_solution_that_is_not_repeatable_or_crashes_a_tool_is_found():
    for code, words in (("str(__import__('uuid').uuid4())", "second time"), ("1 / 0", "ZeroDivisionError")):
        Path("odd.py").write_text(TICKETS.replace("secret=ctx.new_id()", f"secret={code}"))
        text = (
            FILE_TWO.replace("tickets.py", "odd.py") + 'allow = [{ added = "tickets" }, { added = "notes" }]'
        )
        assert words in (await holes(text))["solution"].what


async def test_a_where_that_fits_another_row_is_a_hole():
    code = DESK.format(key="INTEGER", argument="id: int", values="")
    Path("desk.py").write_text(code.replace('insert("t", )', 'execute("DELETE FROM t WHERE id = ?", id)'))
    rows = ", ".join(f'{{ v = "{"Ann" if number in (2, 70) else number}" }}' for number in range(1, 99))
    task = f'prompt = "p"\nenvironment = "desk.py"\nseed.t = [{rows}]\n'
    task += 'solution = [{ tool = "put", arguments.id = 2 }]\n'
    found = await holes(task + 'expect = [{ removed = "t", where.v = "Ann" }]')
    assert "id = 70 passes" in found["argument:1.id"].what
