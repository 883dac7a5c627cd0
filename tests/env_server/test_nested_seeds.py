"""Nested values in a seed, which are stored as JSON text."""

import json
from pathlib import Path

import pytest

from mcpyard import Episode, InputError, Task

PEOPLE = '''
import json
from mcpyard import Context, Environment

env = Environment("people", schema="CREATE TABLE people (id INTEGER PRIMARY KEY, doc TEXT NOT NULL) STRICT")

@env.tool
def resave(ctx: Context) -> int:
    """Write the first document back as it is."""
    document = json.loads(ctx.value("SELECT doc FROM people"))
    return ctx.execute("UPDATE people SET doc = ? WHERE id = 1", json.dumps(document))
'''
DOCUMENT = {"name": "Zoë", "born": "1990-05-01", "home": {"floor": 2, "lift": True}, "marks": [1.5, "a"]}
TOML = """
[[people]]
[people.doc]
marks = [1.5, "a"]
born = 1990-05-01
name = "Zoë"
home = { lift = true, floor = 2 }

[[people]]
doc = []
"""


def episode_on(seed):
    Path("people.py").write_text(PEOPLE)
    return Episode(Task(prompt="p", environment="people.py", seed=seed))


def test_every_format_gives_the_text_that_a_tool_writes_back():
    inline = {"people": [{"doc": DOCUMENT}, {"doc": []}]}
    Path("seed.json").write_text(json.dumps(inline))
    Path("seed.toml").write_text(TOML, encoding="utf-8")
    as_text = {"people": [json.dumps(DOCUMENT, sort_keys=True), "[]"]}

    episodes = [episode_on(seed) for seed in (inline, "seed.json", "seed.toml", as_text)]
    assert len({episode.seed_hash for episode in episodes}) == 1
    reply = episodes[0].call("resave")
    assert (reply.data, reply.changes) == ({"result": 1}, [])


@pytest.mark.parametrize(
    ("row", "why"), [(["a", "b"], "a list is not a row"), ({"doc": [float("nan")]}, "can't be stored")]
)
def test_a_nested_value_that_is_no_json_cell_is_refused(row, why):
    with pytest.raises(InputError, match=why):
        episode_on({"people": [row]})
