"""Work in another order: parallel lists, sums, JSON keys, and the note on another state."""

import json
from pathlib import Path

import pytest

from checked_tasks import checked, holes, written
from support import cli, json_lines

HALL = '''
import json
from mcpyard import Context, Environment, ToolError

env = Environment("hall", schema="""
CREATE TABLE seats (name TEXT PRIMARY KEY, seat TEXT, note TEXT);
CREATE TABLE till (id INTEGER PRIMARY KEY, total REAL, doc TEXT)
""")

@env.tool
def seat(ctx: Context, names: list[str], seats: list[str]) -> int:
    """Seat each guest."""
    for name, seat in zip(names, seats):
        ctx.insert("seats", name=name, seat=seat, note=NOTE)
    return 1

@env.tool
def take(ctx: Context, amounts: list[float]) -> int:
    """Put money in the till."""
    for amount in amounts:
        ctx.execute("UPDATE till SET total = total + ?", amount)
    return 1

@env.tool
def put(ctx: Context, fields: dict[str, str] | str) -> int:
    """Set fields of the document."""
    doc = json.loads(ctx.value("SELECT doc FROM till"))
    doc |= json.loads(fields) if isinstance(fields, str) else fields
    return ctx.execute("UPDATE till SET doc = ?", json.dumps(doc))
'''


def task(tool, *arguments, expect, note="None"):
    Path("hall.py").write_text(HALL.replace("NOTE", note))
    steps = ", ".join(f'{{ tool = "{tool}", arguments = {{ {each} }} }}' for each in arguments)
    return f"""prompt = 'Ann A2, Bo B2, near B2. {{"city": "Oslo", "pet": "cat"}}'
environment = "hall.py"
tools = ["{tool}"]
seed.till = [{{ total = 0.0, doc = "{{}}" }}]
expect = [{expect}]
solution = [{steps}]
"""


def with_fix(text, hole):
    return text.replace("expect = []\n", "") + hole.expectation


def seating(note):
    wanted = "" if note == "None" else ', note = "near B2"'
    rows = [f'name = "Ann", seat = "A2"{wanted}', f'name = "Bo", seat = "B2"{wanted}']
    expect = ", ".join(f'{{ added = "seats", row = {{ {row} }} }}' for row in rows)
    return task("seat", 'names = ["Ann", "Bo"], seats = ["A2", "B2"]', expect=expect, note=note)


async def test_parallel_lists_are_reordered_together():
    report = await checked(seating("None"))
    assert (report.holes, report.notes, report.reorderings) == ([], [], 1)

    Path("checks.py").write_text(
        "def first(e):\n    return any(c.arguments['names'][0] == 'Ann' for c in e.calls)"
    )
    found = await holes(seating("None") + 'python = [{ file = "checks.py", function = "first" }]')
    assert list(found) == ["reorder:1.names+seats"]
    assert 'names = ["Bo", "Ann"] and seats = ["B2", "A2"]' in found["reorder:1.names+seats"].what


def test_a_reordering_that_ends_in_another_state_is_a_note_which_can_be_accepted():
    text = seating("'near ' + seats[-1]")
    done = cli("check", written(text))
    assert (done.returncode, done.stdout.splitlines()[0].endswith(", 1 note")) == (0, True)
    assert "t.toml:6: note [reorder:1.names+seats] " in done.stdout
    assert 'note = "near A2"' in done.stdout

    [line] = json_lines(cli("check", "t.toml", "--json").stdout)
    assert (line["status"], [note["name"] for note in line["notes"]]) == ("passed", ["reorder:1.names+seats"])

    accept = 'accept = [{ hole = "reorder:1.names+seats", because = "The last seat counts." }]'
    [line] = json_lines(cli("check", written(text + accept), "--json").stdout)
    assert (line["status"], line["notes"], line["accepted"]) == ("passed", [], ["reorder:1.names+seats"])


@pytest.mark.parametrize(
    ("arguments", "total", "name"),
    [
        (["amounts = [0.1]", "amounts = [0.2]", "amounts = [0.3]"], 0.1 + 0.2 + 0.3, "reorder:all"),
        (["amounts = [0.1, 0.2, 0.3]"], 0.1 + 0.2 + 0.3, "reorder:1.amounts"),
        (["amounts = [0.1, 0.6, 0.1]"], 0.1 + 0.6 + 0.1, "reorder:1.amounts"),
    ],
)
async def test_an_exact_sum_of_floats_is_a_hole_that_a_tolerance_closes(arguments, total, name):
    found = await holes(task("take", *arguments, expect=f'{{ changed = "till", to.total = {total} }}'))
    assert ("`near`" in found[name].fix, found[name].where) == (True, ("expect", 0))

    near = f'{{ changed = "till", to.total = {{ near = {total:.1f}, within = 1e-9 }} }}'
    report = await checked(task("take", *arguments, expect=near))
    assert (report.holes, report.notes) == ([], [])
    assert not await holes(with_fix(task("take", *arguments, expect=""), found[name]))


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (['fields.city = "Oslo"', 'fields.pet = "cat"'], "reorder:2"),
        (['fields = { city = "Oslo", pet = "cat" }'], "reorder:1.fields"),
        (["""fields = '{"city": "Oslo", "pet": "cat"}'"""], "reorder:1.fields"),
    ],
)
async def test_exact_json_text_is_a_hole_that_a_json_matcher_closes(arguments, name):
    text = json.dumps({"city": "Oslo", "pet": "cat"})
    found = await holes(task("put", *arguments, expect=f"{{ changed = 'till', to.doc = '{text}' }}"))
    assert list(found) == [name]
    assert "`json`" in found[name].fix

    assert not await holes(with_fix(task("put", *arguments, expect=""), found[name]))
