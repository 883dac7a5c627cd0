"""Text that the agent must write, but is never told."""

import pytest

from checked_tasks import checked


def task(prompt="Add something.", item="rake 7Q-zz", wanted=None, seed="[]"):
    return f"""prompt = "{prompt}"
environment = "items"
seed.items = {seed}
expect = [{{ added = "items", row.name = {wanted or repr(item)} }}]
solution = [{{ tool = "items_add_item", arguments.item = "{item}" }}, {{ tool = "list_items" }}]
"""


@pytest.mark.parametrize("wanted", [None, '{ equals = "rake 7Q-zz" }', '{ contains = ["rake 7Q-zz"] }'])
async def test_text_that_only_the_solution_knows_is_a_note_though_a_later_result_repeats_it(wanted):
    report = await checked(task(wanted=wanted))
    [note] = report.notes
    assert (report.status, note.name, note.where) == ("passed", "untold:rake 7Q-zz", ("expect", 0))


@pytest.mark.parametrize(
    "keys",
    [
        {"prompt": "Add a Rake\\n7q-ZZ."},
        {"seed": '["old rake 7Q-zz"]'},
        {"item": "times"},  # An argument's name in a tool's schema.
        {"item": "2026-01-06"},
        {"wanted": '{ pattern = "^rake" }'},
    ],
)
async def test_text_that_is_given_or_not_demanded_is_no_note(keys):
    assert (await checked(task(**keys))).notes == []


async def test_text_from_an_earlier_result_is_no_note():
    refusal = '{ tool = "items_remove_item", arguments = {}, may_fail = true }, '
    text = task(item="Invalid arguments")
    assert len((await checked(text)).notes) == 1
    assert (await checked(text.replace("solution = [", "solution = [" + refusal))).notes == []
