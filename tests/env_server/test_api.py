import json
import subprocess
import sys
from pathlib import Path

import pytest

from mcpyard import Episode, InputError, ToolError, load_task
from mcpyard.task_files import BUNDLED_TASKS

from support import PATIENCE, json_lines, mcpyard

TIDY = (BUNDLED_TASKS / "items/tidy.toml").read_text()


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


def test_an_episode_in_process_ends_as_it_does_in_sandboxes():
    names = ["order-to-door", "dearest-valve", "low-stock-report", "replenish"]
    lines = json_lines(mcpyard("run", *names, "--json").stdout)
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


def test_the_pytest_plugin_gives_an_episode_or_a_live_url():
    Path("inner").mkdir()
    Path("inner/mine.toml").write_text(TIDY + '[[reply]]\ncontains = "done"')
    Path("inner/test_it.py").write_text("""
import asyncio, pytest
from mcp import Client

@pytest.mark.parametrize("mcpyard_task", ["tidy", "reprice"], indirect=True)
def test_in_process(mcpyard_episode):
    assert mcpyard_episode.grade(mcpyard_episode.play()).passed

@pytest.mark.mcpyard("mine.toml")
@pytest.mark.parametrize(("reply", "score"), [("Done", 1), ("", 0)])
def test_over_mcp(mcpyard_server, mcpyard_task, reply, score):
    async def agent():
        async with Client(mcpyard_server.url) as client:
            for step in mcpyard_task.solution:
                await client.call_tool(step.tool, step.arguments)

    asyncio.run(agent())
    result = mcpyard_server.grade(reply)
    assert (result.score, len(result.changes)) == (score, 3)

@pytest.mark.mcpyard("demo")
def test_never_graded(mcpyard_server):
    assert mcpyard_server.prompt
""")
    command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "-W", "error", "-p", "no:asyncio"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert "5 passed" in done.stdout, done.stdout + done.stderr
    assert done.returncode == 0


@pytest.mark.parametrize(
    "arguments", ["text", [1], {"item": 10**5000}, {"item": json.loads("[" * 900 + "]" * 900)}], ids=range(4)
)
def test_arguments_that_a_model_garbled_fail_the_call_and_can_be_graded(arguments):
    episode = Episode("demo")
    assert episode.call("items_add_item", arguments).failed
    assert json.loads(episode.evidence().as_json())["calls"][0]["tool"] == "items_add_item"
