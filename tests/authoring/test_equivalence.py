"""Telling what the agent chose from generated ids, times and chance."""

import tomllib
from pathlib import Path

import pytest

from mcpyard import load_task
from mcpyard.env_server.template import template_state

from checked_tasks import DESK, FILE_TWO, TICKETS, checked, drafted, holes, written


@pytest.mark.parametrize(
    "code",
    [
        "ctx.random.randrange(10**6)",
        "ctx.value('SELECT hex(randomblob(4))')",
        "ctx.now.strftime('%X')",
    ],
)
async def test_a_value_from_chance_or_the_clock_is_neither_drafted_nor_a_hole(code):
    Path("odd.py").write_text(TICKETS.replace("secret=ctx.new_id()", f"secret={code}"))
    written(head := FILE_TWO.replace("tickets.py", "odd.py"))
    text = await drafted(load_task("t.toml"))
    assert "secret" not in text
    report = await checked(head + text)
    assert (report.holes, report.reorderings) == ([], 3)


@pytest.mark.parametrize(
    ("key", "argument", "values"),
    [
        ("INTEGER", "x: int", "id=x"),
        ("TEXT", "x: int", "id=str(ctx.now.date() + timedelta(x))"),
        ("INTEGER", "x: str", "v=f'[{ctx.now:%X}] {x}'"),
        ("INTEGER", "x: int", "v=str(ctx.now + timedelta(x))"),
        ("INTEGER", "x: int", "v=str(ctx.now + timedelta(minutes=x))"),
        ("INTEGER", "x: int", "v=int(ctx.now.timestamp()) + 60 * x"),
        ("INTEGER", "x: int", "v=str(ctx.now + timedelta(seconds=x))"),
        ("INTEGER", "x: int", "v=int(ctx.now.timestamp()) + x"),
        ("INTEGER", "x: int", "v=f'2026-02-{x % 27 + 1:02} 09:00:00'"),
        ("TEXT", "x: str", "id=x.replace(' ', '-')"),
    ],
)
async def test_an_argument_that_hides_in_a_key_or_beside_the_clock_is_a_hole_that_the_draft_closes(
    key, argument, values
):
    Path("desk.py").write_text(DESK.format(key=key, argument=argument, values=values))
    texts = ('"door 2 open"', '"alarm 7"') if key == "TEXT" else ('"door open"', '"alarm"')
    given = (12, 30) if argument == "x: int" else texts
    calls = ", ".join(f'{{ tool = "put", arguments.x = {value} }}' for value in given)
    head = f'prompt = "p"\nenvironment = "desk.py"\nsolution = [{calls}]\n'
    assert "argument:1.x" in await holes(head + 'expect = [{ added = "t", count = 2 }]')
    report = await checked(head + await drafted(load_task("t.toml")))
    assert (report.holes, report.reorderings) == ([], 1)


@pytest.mark.parametrize("reference", ["", "REFERENCES TICKETS (ID)"])
async def test_an_id_is_drafted_as_a_ref_however_its_column_is_declared(reference):
    code = TICKETS.replace("id TEXT PRIMARY", "id INTEGER PRIMARY").replace("id=ctx.new_id(), ", "")
    code = code.replace("TEXT REFERENCES tickets", f"INTEGER {reference}").replace(
        "ticket: str", "ticket: int"
    )
    Path("odd.py").write_text(code.replace("dict[str, str]", "dict[str, str | int]"))
    written(head := FILE_TWO.replace("tickets.py", "odd.py"))
    text = await drafted(task := load_task("t.toml"))
    assert ("ticket" in template_state(task).environment.catalog.ids["notes"]) == bool(reference)
    assert not await holes(head + text)
    assert "reorder:2" in await holes(head + text.replace('{ ref = "tickets_1.id" }', "1", 1))


LOG = '''
from mcpyard import Context, Environment

env = Environment("log", schema="""
CREATE TABLE t (id INTEGER PRIMARY KEY, v, thread INTEGER, at TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE flags (id INTEGER PRIMARY KEY, kind TEXT, entity INTEGER)
""")

@env.tool
def close(ctx: Context, id: int) -> int:
    """Close it."""
    return ctx.execute("UPDATE t SET v = 'closed', at = CURRENT_TIMESTAMP WHERE id = ? AND v IS NULL", id)

@env.tool
def post(ctx: Context, v: str) -> int:
    """Start a thread."""
    id = ctx.insert("t", v=v)["id"]
    ctx.insert("flags", kind="post", entity=id)
    return ctx.execute("UPDATE t SET thread = id WHERE id = ?", id)

@env.tool
def flag(ctx: Context, user: int) -> int:
    """Flag a user."""
    return ctx.insert("flags", kind="user", entity=user)["id"]
'''


async def draft_of_log(*calls):
    Path("log.py").write_text(LOG)
    solution = ", ".join(f'{{ tool = "{tool}", arguments.{argument} }}' for tool, argument in calls)
    written(f'prompt = "p"\nenvironment = "log.py"\nseed.t = [{{}}, {{}}, {{}}]\nsolution = [{solution}]')
    return tomllib.loads(await drafted(load_task("t.toml")))["expect"]


async def test_a_stamp_on_a_seeded_row_is_not_drafted():
    entries = await draft_of_log(*(("close", f"id = {number}") for number in (1, 2, 3)))
    assert [entry["to"].get("at") for entry in entries] == [None, {"any": True}, {"any": True}]


async def test_neither_a_rows_own_id_nor_one_of_another_table_is_taken_for_a_ref():
    _, flag, post = await draft_of_log(("post", 'v = "p"'), ("flag", "user = 4"))
    assert (flag["row"], post["row"]["thread"]) == ({"kind": "user", "entity": 4}, 4)
