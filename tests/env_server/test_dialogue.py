"""Turns, users and events, in this process."""

import copy
import pickle
from pathlib import Path

import pytest
from conversation_tasks import shop_task, status_of, step, task_with_everything

from mcpyard import Episode, InputError, Task, YardError, load_task

CONSENT = {"turn": [{"say": "Yes.", "expect": [status_of(1, "shipped")]}]}


def ship(episode, order=1):
    return episode.call("set_status", order=order, status="shipped")


def names(episode):
    return [tool["name"] for tool in episode.tools]


def test_a_change_counts_only_in_the_turn_that_expects_it():
    patient = Episode(shop_task(**CONSENT))
    hasty = patient.fork()

    assert patient.respond("Shall I?") == "Yes."
    ship(patient)
    ship(hasty)
    hasty.respond("Shall I?")

    assert patient.state_hash() == hasty.state_hash()
    assert patient.grade("Done.").passed
    unexpected, missing = hasty.grade("Done.").reasons
    assert unexpected.startswith("Unexpected: ")
    assert missing.startswith("In turn 1: Expected ")


def test_an_episode_fails_while_the_user_has_more_to_say():
    episode = Episode(shop_task(turn=[{"say": "One."}, {"say": "Two."}]))
    assert episode.grade().reasons == ["The conversation ended before turn 2."]
    episode.respond("")
    assert episode.grade().reasons == ["The conversation ended before the user had finished."]
    assert episode.respond("") == "Two.", "grading has moved nothing on"
    assert episode.grade().passed


def test_calls_are_refused_once_the_user_has_left():
    episode = Episode(shop_task(**CONSENT))
    episode.respond("Shall I?")
    assert episode.respond("I will.") is None
    assert ship(episode).text == "The conversation is over."
    assert not episode.grade().passed


def test_a_turn_has_its_own_tools():
    episode = Episode(shop_task(opening={"tools": ["get_order"]}, **CONSENT))
    assert names(episode) == ["get_order"]
    assert ship(episode).outcome == "refused"
    assert episode.call("message_user", message="Shall I?").value == {
        "message": "Yes.",
        "tools_changed": True,
    }
    assert names(episode) == ["get_order", "set_status", "add_note"]


def test_a_turns_checks_see_that_turn_and_the_tasks_see_all():
    Path("checks.py").write_text(
        "def texts(evidence):\n    return str([e.text for e in evidence.transcript])"
    )
    python = [{"file": "checks.py", "function": "texts"}]
    opening = {
        "reply": [{"equals": "first"}],
        "calls": [{"tool": "set_status", "count": 0}],
        "sql": [{"query": "SELECT status FROM orders WHERE id = 1", "returns": "open"}],
    }
    turn = CONSENT["turn"][0] | {"said": [{"not": {"contains": "first"}}], "python": python}
    task = shop_task(
        opening=opening, turn=[turn], said=[{"contains": "first"}], reply=[{"equals": "last"}], python=python
    )
    episode = Episode(task)
    episode.respond("first")
    ship(episode)

    whole, of_turn = episode.grade("last").reasons
    assert whole.endswith("['Hello.', 'first', 'Yes.', 'last', None]")
    assert of_turn.endswith("said: ['Yes.', 'last', None]")


def test_only_an_allowance_with_no_count_holds_in_a_turn_that_grades_its_rows():
    for allowance, passes in [({"added": "notes"}, True), ({"added": "notes", "count": 1}, False)]:
        episode = Episode(shop_task(allow=[allowance], **CONSENT))
        episode.call("add_note", body="asked")
        episode.respond("Shall I?")
        episode.call("add_note", body="shipped")
        ship(episode)
        assert episode.grade().passed == passes


def test_facts_are_given_once_and_only_when_asked():
    facts = [
        {"name": "pin", "asked": ["pin"], "say": "1234"},
        {"name": "email", "asked": ["e-mail", "mail address"], "say": "a@b"},
    ]
    episode = Episode(shop_task(user={"fact": facts}, **CONSENT))
    assert episode.fork().respond("Is the shipping opinion in?") == "Yes."
    assert episode.respond("Your PIN and Mail\nAddress?") == "1234\n\na@b"
    assert episode.respond("Your PIN?") == "Yes."


def test_a_fact_that_lists_no_words_answers_any_wording_while_its_conditions_hold():
    fact = {"name": "number", "after": {"tool": "get_order", "count": 0}, "say": "It is 1."}
    episode = Episode(shop_task(user={"fact": [fact]}, **CONSENT))
    assert episode.fork().respond("Welche Bestellung?") == "It is 1."
    episode.call("get_order", order=1)
    assert episode.respond("I have your number. Shall I?") == "Yes."


@pytest.mark.parametrize("name", ["", "pin!", "x" * 65])
def test_a_wrong_name_is_explained_in_words(name):
    with pytest.raises(InputError, match="Start it with a letter or a digit"):
        shop_task(user={"fact": [{"name": name, "say": "1"}]})


def test_the_agent_acts_on_the_users_last_words():
    rules = [
        {"name": "nudge", "after": {"tool": "get_order", "count": 0}, "say": "Look it up.", "times": 2},
        {"name": "bye", "say": "Ship it. Bye.", "end": True},
    ]
    episode = Episode(shop_task(user={"rule": rules}, expect=[status_of(1, "shipped")]))
    assert [episode.respond("Hm.") for _ in range(3)] == ["Look it up.", "Look it up.", "Ship it. Bye."]
    ship(episode)
    assert episode.respond("Shipped.") is None
    assert episode.grade().passed


def test_the_users_tools_are_hidden_and_their_changes_are_not_the_agents():
    rule = {"name": "self-service", "do": [step("set_status", order=1, status="shipped")], "say": "Did it."}
    episode = Episode(
        shop_task(user={"tools": ["set_status"], "rule": [rule]}, expect=[status_of(1, "shipped")])
    )
    assert "set_status" not in names(episode)
    assert ship(episode).failed

    episode.respond("Please ship it.")
    [call] = [entry.call for entry in episode.transcript if entry.call]
    assert (call.by, call.changes) == ("user", episode.changes())
    [reason] = episode.grade().reasons
    assert reason.endswith("but found none.")


def test_no_agent_reaches_a_hidden_tool_or_the_clock():
    episode = Episode(shop_task())
    assert "pay" not in names(episode)
    assert episode.call("pay", order=1).failed
    assert episode.call("$clock", seconds=5).failed
    assert episode.call("wait", seconds=5).failed


def test_events_fire_once_between_calls_and_in_order():
    events = [
        {"name": "second", "when": "SELECT paid FROM orders WHERE id = 1", "say": "Paid."},
        {"name": "first", "after": "set_status", "do": [step("pay", order=1)]},
    ]
    episode = Episode(shop_task(event=events, expect=[status_of(1, "shipped")]))
    assert ship(episode).value["paid"] == 0
    assert ship(episode).value["paid"] == 1
    fired = [
        (entry.cause, entry.after) for entry in episode.transcript if entry.by == "world" and not entry.call
    ]
    assert fired == [("event first", 1), ("event second", 1)]
    assert episode.respond("Shipped.") == "Paid."
    assert episode.grade().passed, "the world has changed another cell of the same row"


def test_waiting_stops_at_the_next_event():
    event = {"name": "payment", "at": "2026-01-01T10:00:00Z", "do": [step("pay", order=1)]}
    episode = Episode(shop_task(wait=True, event=[event]))
    episode.call("add_note", body="a write takes a second")
    assert episode.call("wait", seconds=3598).value["now"] == "2026-01-01T09:59:59+00:00"
    assert episode.call("get_order", order=1).value["paid"] == 0
    assert episode.call("wait", seconds=9000).value["waited"] == 1
    assert episode.call("get_order", order=1).value["paid"] == 1
    assert episode.call("add_note", body="now").value["at"] == "2026-01-01T10:00:01+00:00"
    for wrong in (0, -1, 1.5, True, "1", 10**12):
        assert episode.call("wait", seconds=wrong).failed


def test_skipping_the_clock_on_fires_the_events_on_the_way():
    episode = Episode(shop_task(event=[{"name": "payment", "at": 60, "do": [step("pay", order=1)]}]))
    episode.skip(60)
    assert episode.call("get_order", order=1).value["paid"] == 1


def test_a_failed_event_is_an_error_even_if_the_caller_goes_on():
    episode = Episode(shop_task(event=[{"name": "x", "after": "add_note", "do": [step("pay", order=9)]}]))
    with pytest.raises(YardError, match=r"event x: call 1 \(pay\) failed: No such order"):
        episode.call("add_note", body="a")
    with pytest.raises(YardError, match="event x"):
        episode.grade()


def function_user(body, **keys):
    Path("user.py").write_text(f"def speak(evidence, *rows):\n    {body}\n")
    return Episode(shop_task(user={"file": "user.py", "function": "speak", **keys}))


def test_a_function_plays_the_user():
    body = f"""if not rows[0][0]["paid"]:
        return {{"do": [{step("pay", order=1)}]}}
    return None if evidence.reply == "Bye." else "Paid " + evidence.transcript[2].call.tool"""
    episode = function_user(body, tools=["pay"], query="SELECT paid FROM orders")
    assert episode.respond("Please pay.") == "Paid pay"
    assert episode.respond("Bye.") is None
    assert episode.grade().passed


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return 1 / 0", "user.py:2: ZeroDivisionError"),
        ("return 3", "not text, a dict or None"),
        ("return {'sya': 'Hi.'}", "unknown key"),
        ("return ''", "say"),
        ("return {'do': [{'tool': 'add_note'}]}", "Unknown tool: add_note"),
        ("return {'do': [{'tool': 'add_note', 'may_fail': True}]}", "50 times in a row"),
    ],
)
def test_a_user_that_fails_is_an_error(body, reason):
    with pytest.raises(YardError, match=reason):
        function_user(body).grade("Hello?")


def test_a_user_who_is_never_satisfied_is_made_to_leave():
    episode = function_user("return 'And?'", max_messages=2)
    assert [episode.respond("So.") for _ in range(3)] == ["And?", "And?", None]
    assert [entry.last for entry in episode.transcript if entry.cause == "function"] == [False, True]
    assert episode.grade().passed


@pytest.mark.parametrize("duplicate", [copy.copy, lambda episode: pickle.loads(pickle.dumps(episode))])
def test_a_copy_at_any_point_goes_on_alike(duplicate):
    task = task_with_everything()
    whole = Episode(task)
    reply = whole.play()
    assert whole.grade(reply).passed

    episode = Episode(task)
    for each in task.script.calls:
        left_behind = episode
        length = len(left_behind.transcript)
        episode = duplicate(episode)
        assert not episode.call(each.tool, each.arguments).failed
        assert len(left_behind.transcript) == length
    assert (episode.transcript, episode.state_hash()) == (whole.transcript, whole.state_hash())
    assert episode.grade(reply) == whole.grade(reply)


def test_a_solution_carries_results_across_turns_and_can_be_the_expectation():
    turn = {
        "say": "Ship it.",
        "solution": [step("set_status", order={"$from": "found.id"}, status="shipped")],
    }
    solution = [step("get_order", order=2) | {"save": "found"}]
    task = shop_task(solution=solution, turn=[turn], expect_solution=True)
    episode = Episode(task)
    assert episode.grade(episode.play()).passed

    wrong = Episode(task)
    wrong.respond("Done.")
    ship(wrong, order=1)
    assert not wrong.grade().passed


def event(**keys):
    return {"event": [{"name": "e", "turn": 0, "say": "Hi."} | keys]}


def turn(**keys):
    return {"turn": [{"say": "Hi."} | keys]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (turn(expcet=[]), "turn[1].expcet: unknown key"),
        (turn(tools=["get_ordr"]), "turn[1].tools[1]: there is no tool 'get_ordr'"),
        (turn(expect=[{"added": "ordrs"}]), "there is no table 'ordrs'"),
        (turn(calls=[{"tool": "set_stats"}]), "there is no tool 'set_stats'"),
        (turn(calls=[{"tool": "message_user"}]), "a message is no call"),
        (
            turn(sql=[{"query": "SELECT x FROM y", "returns": 1}]),
            "turn[1].sql[1].query: it fails on the seed",
        ),
        (turn(python=[{"file": "shop.py", "function": "f"}]), "defines no function 'f'"),
        (turn(solution=[step("get_order", order=1)]), "the task has none"),
        (turn(solution=[step("get_order", ordr=1)]) | {"solution": []}, "there is no argument 'ordr'"),
        (turn(solution=[step("pay", order=1)]) | {"solution": []}, "there is no tool 'pay'"),
        (turn(solution_reply={"$from": "x"}) | {"solution": []}, "turn[1].solution_reply: no earlier call"),
        (turn(tools=[], solution=[step("add_note")]) | {"solution": []}, "is not in `tools`"),
        (turn(expect=[]) | {"solution": [], "expect_solution": True}, "one final state"),
        (turn() | {"user": {"model": "m", "brief": "b"}}, "chooses its own words"),
        (event(after="set_stats"), "event[1].after.tool: there is no tool"),
        (event(after={"arguments": {"ordr": 1}}), "there is no argument 'ordr'"),
        (event(when="SELECT x FROM y"), "event[1].when: it fails on the seed"),
        (event(do=[step("paye")]), "event[1].do[1].tool: there is no tool 'paye'"),
        (event(turn=1), "there is no turn 1"),
        (event(turn=None), "it has no condition"),
        (event(say=None), "it does nothing"),
        (event(at="2020-01-01T00:00:00Z"), "before the task's `clock`"),
        (event(at="2027-01-01T00:00:00"), "not a time"),
        ({"event": event()["event"] * 2}, "'e' is taken"),
        ({"user": {"tools": ["paye"]}}, "user.tools[1]: there is no tool 'paye'"),
        ({"user": {"rule": [{"name": "r", "do": [step("pay")]}]}}, "is not in `user.tools`"),
        ({"user": {"tools": ["add_note"]}, "tools": ["add_note"]}, "is the user's tool"),
        ({"user": {"model": "m"}}, "give `model` and `brief` together"),
        ({"user": {"file": "nobody.py", "function": "f"}}, "there is no 'nobody.py'"),
        ({"solution": [step("wait", seconds=1)]}, "there is no tool 'wait'"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(keys, message):
    with pytest.raises(InputError) as raised:
        Episode(shop_task(**keys))
    assert message in str(raised.value)


def test_what_the_agent_meets_is_in_the_setup_checksum_and_the_checks_are_not():
    def checksums(**keys):
        task = Task(prompt="Hello.", environment="items", **keys)
        return task.checksum, task.setup_checksum

    variants = [{}, turn(), turn(say="Ho."), turn(tools=[]), event(), {"wait": True}, {"user": {}}]
    assert len({checksums(**keys)[1] for keys in variants}) == len(variants)
    assert checksums(**turn(expect=[]))[0] != checksums(**turn())[0]
    assert checksums(**turn(expect=[]))[1] == checksums(**turn())[1]


def test_a_task_with_no_conversation_has_no_transcript():
    episode = Episode(load_task("demo"))
    assert episode.respond("Done.") is None
    assert episode.transcript == []
