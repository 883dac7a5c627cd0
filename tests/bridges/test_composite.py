"""Several environments in one task."""

import resource
from contextlib import contextmanager
from pathlib import Path

import pytest

from foreign_tasks import EXPECT, LEDGER, SOLVE, opened, played, refusal, task_with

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


@contextmanager
def no_file_can_be_opened():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


ADD = ("items_add_item", {"item": "bolt"})


@pytest.mark.parametrize(("first", "lost"), [(SOLVE, ADD), (ADD, SOLVE)], ids=["native", "foreign"])
async def test_a_call_that_cannot_connect_to_a_member_is_an_error_with_no_second_try(first, lost):
    task = task_with([LEDGER, "items"], expect=[*EXPECT, {"added": "items"}])
    async with opened(task) as episode:
        await episode.call(*first)  # The gateway now has its connection, and needs no other.
        with no_file_can_be_opened():
            reply = await episode.call(*lost)
        result = await episode.finish()
    assert reply.failed
    assert (result.status, result.score, result.retryable) == ("error", None, False)
    assert "ulimit -n" in result.reasons[0]


FRAGILE = """
import os
from mcpyard import Context, Environment

env = Environment("fragile", schema="CREATE TABLE parts (id INTEGER PRIMARY KEY) STRICT")

@env.tool
def die(ctx: Context) -> None:
    "End the process."
    os._exit(1)
"""


async def test_a_call_that_kills_a_native_member_is_graded():
    Path("fragile.py").write_text(FRAGILE)
    result = await played(task_with([LEDGER, "fragile.py"]), ("die", {}))
    assert (result.status, result.score, result.ending) == ("failed", 0, "stopped")
