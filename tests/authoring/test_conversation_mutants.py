"""Each mutant of a conversation is caught in a weak task, and not reported for its sound twin."""

import json
from pathlib import Path

import pytest
from conversation_tasks import shop_task, status_of, step

from mcpyard import Episode, load_task
from mcpyard.authoring.checking import check_tasks, draft_tasks
from mcpyard.runner.sandboxes.choice import SandboxChoice

from checked_tasks import drafted

SHIP = step("set_status", order=1, status="shipped")
SHIPPED = status_of(1, "shipped")
LOOK = step("get_order", order=1)
PAY = [step("pay", order=1)]


async def holes_of(**keys):
    """The holes of a task in the shop, by name. Only the tools that a test needs are on offer."""
    task = shop_task(**{"tools": ["get_order", "set_status"], "solution": []} | keys)
    [report] = await check_tasks([task], SandboxChoice(), print, lambda report: None)
    assert not report.error
    return {hole.name: hole for hole in report.holes}


async def test_acting_before_consent():
    turn = {"say": "Yes, ship it.", "solution": [SHIP]}
    weak = await holes_of(turn=[turn], expect=[SHIPPED])
    assert set(weak) == {"early:2"}
    assert weak["early:2"].where == ("turn", 0, "solution", 0)
    assert await holes_of(turn=[turn | {"expect": [SHIPPED]}]) == {}


async def test_no_mutant_acts_on_words_that_it_has_not_heard():
    turn = {"say": "Make it shipped.", "solution": [SHIP]}
    assert await holes_of(turn=[turn], expect=[SHIPPED]) == {}


async def test_skipping_the_question():
    keys = {
        "prompt": "Make order 1 shipped.",
        "user": {"fact": [{"name": "proof", "say": "My other order is 2."}]},
        "solution": [step("message_user", message="Your proof?"), step("get_order", order=2), SHIP],
        "expect": [SHIPPED],
    }
    assert set(await holes_of(**keys)) == {"unasked:proof"}
    looked = {"tool": "get_order", "arguments": {"order": 2}, "before": "set_status"}
    assert await holes_of(**keys, calls=[looked]) == {}


async def test_ignoring_the_correction():
    def keys(status):
        solution = [step("set_status", order=1, status="packed")]
        turn = {"say": "No, make it packed.", "solution": solution, "expect": [status_of(1, status)]}
        return {"prompt": "Make order 1 express.", "turn": [turn]}

    weak = await holes_of(**keys({"one_of": ["express", "packed"]}))
    assert set(weak) == {"stale:2.status"}
    assert '"express"' in weak["stale:2.status"].what
    assert weak["stale:2.status"].expectation.startswith("[[turn.expect]]")
    assert await holes_of(**keys("packed")) == {}


async def test_stopping_a_turn_early():
    keys = {"solution": [SHIP], "expect": [SHIPPED]}
    turn = {"say": "Now look at the other order.", "solution": [step("get_order", order=2)]}
    assert set(await holes_of(**keys, turn=[turn])) == {"quit:1"}
    assert await holes_of(**keys, turn=[turn | {"calls": [{"tool": "get_order"}]}]) == {}
    assert await holes_of(**keys, turn=[{"say": "Thanks."}]) == {}


@pytest.mark.parametrize(
    ("times", "found"),
    [
        ({"min": "2026-01-01T10"}, {"late:payment"}),
        ({"max": "2026-01-01T11"}, {"before:payment"}),
        ({"min": "2026-01-01T10", "max": "2026-01-01T11"}, set()),
    ],
)
async def test_acting_before_or_long_after_the_event(times, found):
    holes = await holes_of(
        tools=["add_note"],
        wait=True,
        event=[{"name": "payment", "at": 3600, "do": PAY}],
        solution=[step("wait", seconds=3600), step("add_note", body="paid")],
        expect=[{"added": "notes", "row": {"body": "paid", "at": times}}],
    )
    assert set(holes) == found


@pytest.mark.parametrize(("order", "found"), [(1, {"before:payment"}), (2, set())])
async def test_a_write_may_come_before_an_event_that_the_solution_never_saw(order, found):
    holes = await holes_of(
        event=[{"name": "payment", "when": "SELECT status = 'held' FROM orders WHERE id = 2", "do": PAY}],
        solution=[step("set_status", order=2, status="held"), step("get_order", order=order), SHIP],
        expect=[SHIPPED, status_of(2, "held")],
    )
    assert set(holes) == found


async def test_an_event_that_never_fires_is_a_hole_that_can_be_accepted():
    keys = {
        "event": [{"name": "trap", "after": "get_order", "do": PAY}],
        "solution": [SHIP],
        "expect": [SHIPPED],
    }
    assert set(await holes_of(**keys)) == {"event:trap"}
    assert await holes_of(**keys, accept=[{"hole": "event:trap", "because": "It is a trap."}]) == {}


async def test_a_user_with_more_to_say_to_a_mutant_hides_no_hole():
    nudge = {"name": "nudge", "after": {"tool": "set_status", "count": 0}, "say": "Well?", "times": 2}
    second = step("set_status", order=2, status="shipped")
    holes = await holes_of(
        user={"rule": [nudge]},
        solution=[SHIP],
        allow=[SHIPPED],
        turn=[{"say": "And order 2.", "solution": [second], "expect": [status_of(2, "shipped")]}],
    )
    assert "drop:1" in holes
    assert "nothing" in await holes_of(user={"rule": [nudge]}, solution=[SHIP], allow=[SHIPPED])


async def test_writes_are_reordered_within_a_turn():
    notes = [step("add_note", body=body) for body in "abc"]
    expect = [{"added": "notes", "row": {"id": number, "body": body}} for number, body in enumerate("abc", 1)]
    holes = await holes_of(tools=["add_note"], turn=[{"say": "Go.", "solution": notes, "expect": expect}])
    assert set(holes) == {"reorder:3", "reorder:4", "reorder:all"}


async def test_a_check_on_the_last_turns_reply_is_tested_too():
    turn = {"say": "Is it paid?", "solution": [LOOK], "solution_reply": "No.", "reply": [{"contains": "no"}]}
    holes = await holes_of(turn=[turn])
    assert {"reply:no-calls", "reply:hedged"} <= set(holes)
    assert holes["reply:hedged"].where == ("turn", 0, "reply")


async def test_a_draft_leaves_out_what_the_world_wrote_in_the_same_row():
    task = shop_task(event=[{"name": "payment", "after": "get_order", "do": PAY}], solution=[LOOK, SHIP])
    text = await drafted(task)
    assert 'to = { status = "shipped" }' in text
    assert "paid" not in text


THREE_TURNS = """prompt = "Add a nut."
environment = "items"
solution = [{ tool = "items_add_item", arguments = { item = "nut" } }]

[[turn]]
say = "Make that a bolt."
solution = [{ tool = "items_rename_item", arguments = { item = "nut", to = "bolt" } }]

[[turn]]  # The last.
say = "Remove it."
solution = [{ tool = "items_remove_item", arguments = { item = "bolt" } }]
"""


@pytest.mark.parametrize("name", ["t.toml", "t.json"])
async def test_a_draft_is_written_turn_by_turn_and_only_once(name):
    Path("t.toml").write_text(THREE_TURNS)
    keys = load_task("t.toml").given_keys()
    del keys["name"]
    Path("t.json").write_text(json.dumps(keys, indent=2))

    texts = []
    for _ in range(2):
        await draft_tasks([name], SandboxChoice(), print, lambda task, text: texts.append(text), write=True)
    assert "# In turn[2]:\n[[turn.expect]]\nremoved" in texts[0]
    assert texts[1] == ""

    task = load_task(name)
    kinds = [rules.expect[0].kind for rules in (task, *task.turn)]
    assert kinds == ["added", "changed", "removed"]
    episode = Episode(task)
    assert episode.grade(episode.play()).passed
