import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from mcpyard import Episode, InputError, Task, load_task

from support import PATIENCE

NOTES = '''
from mcpyard import Context, Environment

env = Environment("notes", schema="CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT NOT NULL, made)")

@env.tool(keyed=True)
def add(ctx: Context, words: list[str]) -> dict:
    """Add a note, with the time and a random id."""
    note = ctx.insert("notes", text=" ".join(words), made=f"{ctx.now} {ctx.new_id()}")
    return note | {"count": ctx.count("notes")}
'''
MANY_ROWS = [f"note {number}" for number in range(20_000)]


def pickled(episode):
    return pickle.loads(pickle.dumps(episode))


COPIERS = pytest.mark.parametrize("duplicate", [Episode.fork, copy.copy, copy.deepcopy, pickled])


def notes_task(seed='["old"]', more=""):
    Path("notes.py").write_text(NOTES)
    Path("t.toml").write_text(f'prompt = "p"\nenvironment = "notes.py"\nseed.notes = {seed}\n{more}')
    return load_task("t.toml")


def started(task):
    episode = Episode(task)
    episode.skip(100)
    episode.skip_ids("notes", 50_000)
    episode.call("add", words=["first"], idempotency_key="k")
    return episode


@COPIERS
def test_a_copy_goes_on_as_the_original_would(duplicate):
    episode = started(notes_task(more="limits.calls = 3"))
    twin = duplicate(episode)
    assert (twin.task, twin.calls, twin.state()) == (episode.task, episode.calls, episode.state())

    def go_on(each):
        repeat = each.call("add", words=["first"], idempotency_key="k")
        return repeat, each.call("add", words=["second"]), each.call("add", words=["over budget"])

    repeat, second, refused = replies = go_on(twin)
    assert replies == go_on(episode)
    assert (repeat.changes, second.value["id"], second.value["count"]) == ([], 50_002, 3)
    assert refused.outcome == "refused"
    assert twin.state_hash() == episode.state_hash()


@COPIERS
def test_a_copy_shares_nothing_that_can_change(duplicate):
    episode = started(notes_task())
    before = copy.deepcopy((episode.calls, episode.changes(), episode.state()))
    twin = duplicate(episode)
    twin.call("add", words=["second"], idempotency_key="other")
    twin.calls[0].arguments["words"].append("edited")
    twin.calls[0].result["structuredContent"].clear()
    twin.calls[0].changes[0].after.clear()
    twin.tools[0]["inputSchema"].clear()

    assert (episode.calls, episode.changes(), episode.state()) == before
    assert episode.tools[0]["inputSchema"]
    assert not episode.call("add", words=["third"], idempotency_key="other").failed


def with_seed_file():
    Path("notes.py").write_text(NOTES)
    Path("seed.json").write_text(json.dumps({"notes": MANY_ROWS}))
    return Task(name="t", prompt="p", environment="notes.py", seed="seed.json")


@pytest.mark.parametrize("make", [with_seed_file, lambda: notes_task(json.dumps(MANY_ROWS))])
def test_a_pickle_holds_no_large_seed(make):
    episode = started(make())
    assert len(pickle.dumps(episode)) < 30_000
    assert pickled(episode).state() == episode.state()


def test_a_pickle_is_refused_once_its_seed_has_changed():
    saved = pickle.dumps(started(with_seed_file()))
    Path("seed.json").write_text('{"notes": ["another"]}')
    with pytest.raises(InputError, match="have changed since this episode was pickled"):
        pickle.loads(saved)


LOADER = """
import pickle, sys
episodes = pickle.load(sys.stdin.buffer)
for episode in episodes:
    episode.play()
pickle.dump([(episode.state_hash(), episode.state()) for episode in episodes], sys.stdout.buffer)
"""


@pytest.mark.e2e
def test_a_pickle_loads_in_another_process_and_folder():
    in_file = notes_task(more='solution = [{ tool = "add", arguments.words = ["next"] }]')
    in_memory = Task(
        name="made",
        prompt="p",
        environment="warehouse",
        generate={"size": 500},
        solution=[{"tool": "update_product", "arguments": {"sku": "G-0000002", "price_cents": 5}}],
    )
    episodes = [started(in_file), Episode("tidy"), Episode(in_memory)]
    episodes[1].call("items_add_item", item="extra")
    assert not episodes[2].call("update_product", sku="G-0000001", price_cents=7).failed

    Path("elsewhere").mkdir()
    output = subprocess.check_output(
        [sys.executable, "-c", LOADER], input=pickle.dumps(episodes), cwd="elsewhere", timeout=PATIENCE
    )
    for episode in episodes:
        episode.play()
    assert pickle.loads(output) == [(episode.state_hash(), episode.state()) for episode in episodes]
