import json
from pathlib import Path

import pytest

from mcpyard import Episode, InputError, ToolError, load_task

from support import cli, json_lines


def test_a_fork_goes_its_own_way():
    trunk = Episode("tidy")
    trunk.call("items_add_item", item="bolt")
    right, wrong = trunk.fork(), trunk.fork()
    right.call("items_rename_item", {"item": "nut"}, to="washer")
    right.call("items_remove_item", item="scrap")
    wrong.call("items_remove_item", item="nut")
    assert [(len(e.calls), len(e.changes()), e.grade().score) for e in (trunk, right, wrong)] == [
        (1, 1, 0),
        (3, 3, 1),
        (2, 2, 0),
    ]
    assert trunk.query("SELECT count(*) AS n FROM items") == [{"n": 3}]
    with pytest.raises(ToolError, match="Only one SELECT"):
        trunk.query("DELETE FROM items")


def test_the_allow_list_and_the_budget_hold():
    Path("t.toml").write_text('prompt = "p"\nenvironment = "items"\ntools = ["list_items"]\nlimits.calls = 2')
    episode = Episode("t.toml")
    assert [tool["name"] for tool in episode.tools] == ["list_items"]
    assert episode.call("items_add_item", item="x").text == "Unknown tool: items_add_item"
    assert episode.call("list_items").value == {"items": []}
    assert episode.out_of_calls
    assert "used up" in episode.call("list_items").text
    assert [call.outcome for call in episode.calls] == ["refused", "ok", "refused"]


@pytest.mark.e2e
def test_an_episode_in_process_ends_as_it_does_in_sandboxes():
    names = ["order-to-door", "dearest-valve", "low-stock-report", "replenish"]
    lines = json_lines(cli("run", *names, "--json").stdout)
    assert sorted(line["task"] for line in lines) == sorted(names)
    for line in lines:
        episode = Episode(line["task"])
        reply = episode.play()
        assert (line["score"], line["reply"], line["state_hash"]) == (1, reply, episode.state_hash())


def test_an_edited_environment_is_loaded_anew_with_its_neighbours():
    Path("t.toml").write_text('prompt = "p"\nenvironment = "e.py"')
    Path("e.py").write_text(
        "from mcpyard import Environment\nfrom words import SQL\nenv = Environment('e', schema=SQL)"
    )
    for table in ("a", "longer"):
        Path("words.py").write_text(f"SQL = 'CREATE TABLE {table} (id INTEGER PRIMARY KEY)'")
        assert Episode(load_task("t.toml")).state() == {table: []}
    Path("words.py").write_text("SQL = 'CREATE TABLE a (id)'")
    with pytest.raises(InputError, match=r"e\.py:3: table 'a' has no primary key"):
        Episode("t.toml")


@pytest.mark.parametrize(
    "arguments", ["text", [1], {"item": 10**5000}, {"item": json.loads("[" * 900 + "]" * 900)}], ids=range(4)
)
def test_arguments_that_a_model_garbled_fail_the_call_and_can_be_graded(arguments):
    episode = Episode("demo")
    assert episode.call("items_add_item", arguments).failed
    assert json.loads(episode.evidence().as_json())["calls"][0]["tool"] == "items_add_item"
