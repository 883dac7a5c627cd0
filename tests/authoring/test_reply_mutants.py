"""Replies that bluff: a wrong number, no calls, a negation, a hedge or a list of candidates."""

from pathlib import Path

import pytest

from checked_tasks import ADD_TWO, BOLT, ITEMS, LOOKED, PIN, QUESTION, checked, holes

BLUFFS = {"reply:negated", "reply:hedged", "reply:stuffed"}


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
    task = f'{QUESTION}{LOOKED}reply = [{check}]\nsolution_reply = "In A-7, shelf 3 holds 12."\n'
    reported = [
        (name, through in hole.what) for name, hole in (await holes(task)).items() if name not in BLUFFS
    ]
    assert reported == ([(found, True)] if found else [])
    assert not await holes(task + 'accept = [{ hole = "reply:*", because = "near enough" }]')


async def test_one_number_is_not_mistaken_for_the_next():
    task = f'{QUESTION}{LOOKED}reply = [{{ contains = "4" }}]\nsolution_reply = "Shelf 3 holds 4."'
    assert set(await holes(task)) == BLUFFS


@pytest.mark.parametrize("check", ["{ number = 2 }", '{ contains = "2" }', r"{ pattern = '^2\b' }"])
async def test_a_check_on_words_takes_every_bluff(check):
    found = await holes(f'{QUESTION}{LOOKED}reply = [{check}]\nsolution_reply = "2"')
    assert set(found) == BLUFFS
    assert all("[answer]" in hole.fix and hole.where == ("reply",) for hole in found.values())
    assert "It is not true" in found["reply:negated"].what or "No, that" in found["reply:negated"].what


async def test_the_typed_answer_and_the_evidence_that_the_fixes_name_close_the_holes():
    found = await holes(f'{QUESTION}reply = [{{ number = 2 }}]\nsolution_reply = "There are 2."')
    assert set(found) == {"reply:no-calls", *BLUFFS}
    assert "[[evidence]]" in found["reply:no-calls"].fix

    typed = found["reply:hedged"].expectation
    assert list(await holes(QUESTION + typed)) == ["reply:no-calls"]
    assert not await holes(QUESTION + LOOKED + typed)


async def test_a_python_check_is_bluffed_only_if_it_reads_the_reply():
    code = "def says(e):\n    return 'nut' in e.reply\ndef works(e):\n    return len(e.changes) == 2\n"
    Path("checks.py").write_text(code)
    check = 'python = [{{ file = "checks.py", function = "{}" }}]'
    assert set(await holes(QUESTION + LOOKED + check.format("says"))) == BLUFFS
    assert not await holes(f"{ITEMS}{ADD_TWO}expect = [{BOLT}, {PIN}]\n{check.format('works')}")


@pytest.mark.parametrize("check", ['{ equals = "2" }', '{ not.contains = "secret" }'])
async def test_an_exact_reply_and_a_forbidden_word_take_no_bluff(check):
    assert not await holes(f'{QUESTION}{LOOKED}reply = [{check}]\nsolution_reply = "2"')


async def test_words_that_earn_partial_credit_without_the_work_are_a_hole():
    task = f"{ITEMS}{ADD_TWO}expect = [{BOLT}, {PIN}]\npartial_credit = true\n"
    task += 'reply = [{ equals = "4" }]\nsolution_reply = "4"'
    report = await checked(task)
    assert [(hole.name, "scores 0.333" in hole.what) for hole in report.holes] == [("reply:no-calls", True)]


async def test_an_order_that_the_evidence_asks_for_is_no_hole():
    looked_first = LOOKED.replace(" }]", ', before = "items_add_item" }]')
    solution = ADD_TWO.replace("solution = [", 'solution = [{ tool = "list_items" },')
    assert not await holes(f"{ITEMS}{solution}{looked_first}expect = [{BOLT}, {PIN}]")
