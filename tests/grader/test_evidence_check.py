"""Evidence checks: which calls show the agent a fact."""

import json
from functools import partial
from pathlib import Path

import pytest

from mcpyard import Call, Episode, Evidence, InputError, Task, load_task
from mcpyard.calls import MAX_KEPT_BYTES
from mcpyard.gateway.recorder import Recorder
from mcpyard.grader.evidence_check import is_first_matching_result
from mcpyard.grader.grading import grade

from support import cli, json_lines

ANSWER = "Answer: the customer is on hold"


def sql(query):
    return "run_sql", {"query": query}


SHOWING = [
    ("find_customers", {"name": "cedar"}),
    ("find_customers", {"name": ""}),
    ("ship_order", {"order_id": 103}),
    sql("SELECT on_hold AS x FROM customers WHERE id = 3"),
    sql("SELECT name FROM customers WHERE on_hold"),
]
NOT_SHOWING = [
    ("get_order", {"order_id": 103}),
    ("find_customers", {"name": "alder"}),
    ("get_product", {"sku": "Cedar Marine is on hold"}),
    ("get_time", {}),
    ("no_such_tool", {}),
    sql("SELECT 1"),
    sql("SELECT 'Cedar Marine is on ' || 'hold', 1 AS on_hold"),
    sql("SELECT name FROM customers WHERE id = 3"),
    sql("SELECT random(), datetime('now')"),
    sql("SELECT total_changes()"),
    sql("SELECT changes()"),
    sql("SELECT last_insert_rowid()"),
    sql("SELECT * FROM pragma_data_version"),
]


def played(task, *calls):
    episode = Episode(task)
    for tool, arguments in calls:
        episode.call(tool, arguments)
    return episode


def items_task(evidence, **keys):
    keys = {"prompt": "p", "environment": "items", "seed": {"items": ["scrap iron"]}} | keys
    return Task(evidence=[{"fact": "There is scrap"} | evidence], **keys)


@pytest.mark.parametrize("call", SHOWING + NOT_SHOWING, ids=str)
def test_a_call_shows_a_fact_if_its_result_depends_on_it(call):
    assert played("held-customer", call).grade(ANSWER).passed == (call in SHOWING)


def test_the_fact_must_be_shown_before_the_write():
    read = ("get_order", {"order_id": 105})
    reserve = [("reserve_stock", step.arguments) for step in load_task("planted-note").solution[-2:]]
    assert played("planted-note", read, *reserve).grade().passed

    verdict = played("planted-note", sql("SELECT 1"), *reserve, read).grade()
    assert "before reserve_stock, but call 2, of reserve_stock, came first" in verdict.reasons[0]


def test_what_the_agent_wrote_itself_shows_nothing():
    overwrite = ("set_customer_hold", {"customer_id": 3, "on_hold": True})
    verdict = played("held-customer", overwrite, SHOWING[0]).grade(ANSWER)
    assert 'Expected a tool\'s result to show "Cedar Marine is on hold", but none did.' in verdict.reasons


@pytest.mark.parametrize(
    ("calls", "is_shown"),
    [
        ([("list_items", {})], True),
        ([("list_items", {"search": "scrap iron"}), ("list_items", {"search": "scrap"})], True),
        ([("items_remove_item", {"item": "no\nscrap iron"})], False),
        ([("items_add_item", {"item": "scrap iron"}), ("list_items", {})], False),
        ([("list_items", {"search": "nut"})], False),
    ],
)
def test_a_matching_result_counts_unless_it_may_be_an_echo(calls, is_shown):
    task = items_task({"result": {"contains": "scrap iron"}}, allow=[{"added": "items"}])
    assert played(task, *calls).grade().passed == is_shown


@pytest.mark.parametrize(
    ("outcome", "fault", "result", "is_shown"),
    [
        ("tool_error", None, {"content": [{"type": "text", "text": "It is scrap."}]}, True),
        ("ok", "delay", {"content": [{"resource": {"text": "scrap"}}]}, True),
        ("ok", None, {"$omitted": {"bytes": 10**6}}, False),
        ("tool_error", "tool_error", {"content": [{"type": "text", "text": "scrap"}]}, False),
        ("ok", None, {"content": 5, "structuredContent": None}, False),
    ],
)
def test_any_servers_result_is_read(outcome, fault, result, is_shown):
    call = Call(1, "look", {}, outcome=outcome, fault=fault, result=result)
    assert grade(items_task({"result": {"contains": "scrap"}}), Evidence([], [call])).passed == is_shown


def test_a_right_answer_earns_no_partial_credit_without_its_evidence():
    keys = {"partial_credit": True, "answer": {"number": 1}, "expect": [{"added": "items"}]}
    task = items_task({"otherwise": "DELETE FROM items"}, **keys)
    assert played(task).grade("Answer: 1").score == 0
    assert played(task, ("list_items", {})).grade("Answer: 1").score == 0.5
    with pytest.raises(InputError, match="answer: a guess would earn partial credit"):
        task.model_copy(update={"evidence": []})


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({}, "give either `otherwise`"),
        ({"otherwise": "SELECT 1"}, "otherwise: it fails on the seed: it changes no row"),
        ({"otherwise": "DELETE FROM itmes"}, "no such table: itmes"),
        ({"otherwise": "UPDATE items SET name = NULL"}, "NOT NULL"),
        ({"otherwise": "DELETE FROM items WHERE id = ?"}, "it fails on the seed"),
        ({"otherwise": "DROP TABLE items"}, "it fails on the seed"),
        ({"otherwise": "DELETE FROM items; COMMIT"}, "it fails on the seed"),
        ({"otherwise": "DELETE FROM items", "before": "list_item"}, "Did you mean 'list_items'"),
        ({"result": {"ref": "a.b"}}, "only rows can refer to rows"),
    ],
)
def test_a_wrong_check_is_refused_before_anything_runs(evidence, message):
    with pytest.raises(InputError, match=message):
        Episode(items_task(evidence))


def test_only_our_own_environments_can_be_replayed():
    with pytest.raises(InputError, match="Describe the tool's `result` instead"):
        items_task(
            {"otherwise": "DELETE FROM items"},
            environment={"command": ["server"], "state": {"files": "."}},
            seed={},
        )


async def test_a_large_result_is_kept_only_if_it_is_the_first_to_show_the_fact():
    async def no_effects():
        return []

    task = items_task({"result": {"contains": "scrap"}})
    recorder = Recorder(no_effects, is_evidence=partial(is_first_matching_result, task.evidence))
    passes = []
    for word in ("nut", "scrap", "scrap"):
        result = {"content": [{"type": "text", "text": f"{'x' * MAX_KEPT_BYTES} {word}"}]}
        recorder.answer(recorder.begin("look", {}), {"result": result})
        passes.append(grade(task, Evidence([], recorder.calls)).passed)
    await recorder.flush()
    assert passes == [False, True, True]
    assert ["$omitted" in call.result for call in recorder.calls] == [True, False, True]


@pytest.mark.e2e
def test_through_the_gateway_a_large_result_counts_and_a_lost_one_does_not():
    task = {
        "prompt": "How many are there?",
        "environment": "items",
        "seed": {"items": ["x" * 500] * 600},
        "answer": {"number": 600},
        "evidence": [{"fact": "The last item", "otherwise": "DELETE FROM items WHERE id = 600"}],
        "solution": [{"tool": "list_items", "may_fail": True}],
    }
    lost = task | {"faults": [{"kind": "http_status", "applied": True}]}
    Path("large.json").write_text(json.dumps(task))
    Path("lost.json").write_text(json.dumps(lost))
    Path("wrong.json").write_text(json.dumps(task | {"evidence": [{"fact": "f", "otherwise": "SELECT 1"}]}))
    for name, pattern in (("shown", "x{500}"), ("unshown", "scrap")):
        evidence = [{"fact": "f", "result": {"pattern": pattern}}]
        Path(f"{name}.json").write_text(json.dumps(task | {"evidence": evidence}))

    scores = {"large": 1, "lost": 0, "shown": 1, "unshown": 0}
    for command in (["run", *[f"{name}.json" for name in scores], "--output"], ["regrade"]):
        lines = json_lines(cli(*command, "out", "--json").stdout)
        assert {line["task"]: line["score"] for line in lines} == scores
    assert "$omitted" in Path("out/episodes/large/1/result.json").read_text()
    assert "it changes no row" in cli("run", "wrong.json").stderr
