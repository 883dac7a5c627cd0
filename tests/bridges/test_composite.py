"""Several environments in one task."""

import pytest

from foreign_tasks import EXPECT, LEDGER, SOLVE, played, refusal, task_with

pytestmark = pytest.mark.e2e


async def test_several_environments_share_one_gateway_and_one_order():
    expect = [*EXPECT, {"added": "shop.items", "row": {"name": "bolt"}}]
    task = task_with(
        [LEDGER, {"use": "items", "prefix": "shop."}], expect=expect, seed={"shop.items": ["nut"]}
    )
    add = ("items_add_item", {"item": "bolt"})
    result = await played(task, add, SOLVE, ("list_items", {}))
    assert (result.status, result.reasons) == ("passed", [])
    effects = [(call.step, [change.table for change in call.changes]) for call in result.calls]
    assert effects == [(1, ["shop.items"]), (2, ["notes"]), (3, [])]
    assert result.calls[2].result["structuredContent"] == {"items": ["nut", "bolt"]}
    assert (await played(task, add, SOLVE, ("crash", {}))).score == 0


async def test_a_clash_between_environments_is_refused():
    message = await refusal([LEDGER, LEDGER])
    assert "environment[2]: environment[1] has a tool 'sql' too." in message
    assert "has a table 'notes' too. Give one of them a `prefix`." in message
    assert "no native environment" in await refusal([LEDGER], seed={"notes": []})


async def test_a_prefix_renames_the_tables_of_a_single_server():
    expect = [EXPECT[0] | {"changed": "books.notes"}]
    result = await played(task_with(LEDGER | {"prefix": "books."}, expect=expect), SOLVE)
    assert (result.status, result.reasons) == ("passed", [])


async def test_a_mistake_in_a_member_names_its_place():
    message = await refusal(["items", LEDGER | {"hide": ["dmp"]}])
    assert "environment[2].hide[1]: there is no tool 'dmp'." in message
