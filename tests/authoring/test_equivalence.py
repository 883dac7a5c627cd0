"""Telling what the agent chose from generated ids, times and chance."""

import tomllib
from pathlib import Path

import pytest

from mcpyard import Episode, Task, load_task
from mcpyard.env_server.template import template_state

from checked_tasks import DESK, FILE_TWO, TICKETS, checked, drafted, holes, written
from foreign_tasks import task_with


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
    assert (report.holes, report.reorderings) == ([], 5)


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
    schema = template_state(task).environment.schema
    assert ("ticket" in schema.ids(schema.tables["notes"])) == bool(reference)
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
    assert [entry["to"].get("at") for entry in entries] == [{"any": True}] * 3


async def test_a_copy_of_a_rows_own_id_is_a_ref_and_an_equal_number_is_not():
    _, flag, post = await draft_of_log(("post", 'v = "p"'), ("flag", "user = 4"))
    assert flag["row"] == {"kind": "user", "entity": 4}
    assert post["row"]["thread"] == {"ref": "t_1.id"}


@pytest.mark.e2e
async def test_a_sandbox_gives_the_same_draft_and_finds_no_hole():
    code = TICKETS.replace("secret=ctx.new_id()", "secret=ctx.random.randrange(10**6)")
    Path("odd.py").write_text(code.replace("TEXT REFERENCES tickets", "TEXT"))
    written(head := FILE_TWO.replace("tickets.py", "odd.py"))
    text = await drafted("t.toml", "process")
    assert text == await drafted("t.toml")
    assert (await checked(head + text, "process")).holes == []


@pytest.mark.e2e
async def test_two_runs_show_the_times_and_ids_of_environments_in_a_list():
    written(FILE_TWO.replace('"tickets.py"', '["tickets.py", "items"]'))
    note, one, two = tomllib.loads(await drafted("t.toml", "process"))["expect"]
    ticket = next(each for each in (one, two) if each["row"]["title"] == "one")
    assert note["row"] == {"ticket": {"ref": f"{ticket['name']}.id"}}
    assert ticket["row"].keys() & {"id", "title"} == {"title"}
    assert ticket["row"]["at"] == {"pattern": r"^2026-01-01T09:\S*\+00:00$"}


async def draft_of_desk(key, values, *given):
    Path("desk.py").write_text(DESK.format(key=key, argument="x: str", values=values))
    calls = ", ".join(f'{{ tool = "put", arguments.x = "{value}" }}' for value in given)
    head = f'prompt = "p"\nenvironment = "desk.py"\nsolution = [{calls}]\n'
    text = await drafted(written(head))
    report = await checked(head + text)
    assert (report.holes, report.reorderings) == ([], 1)
    return [entry["row"] for entry in tomllib.loads(text)["expect"]]


@pytest.mark.parametrize("value", ["123e4567-e89b-42d3-a456-426614174000", "2026-01-01 09:00:00", "A-1"])
async def test_a_value_that_only_looks_generated_is_kept(value):
    rows = await draft_of_desk("TEXT", f"id=x, v={value!r}", "a", "b")
    assert rows == [{"id": "a", "v": value}, {"id": "b", "v": value}]


@pytest.mark.parametrize(
    ("key", "values", "row"),
    [
        ("INTEGER", "id=ctx.count('t') + 1, v=x", {"v": "a"}),
        ("TEXT", "id=f'INV-{ctx.count(\"t\") + 1}', v=x", {"id": {"pattern": r"^INV-\S*$"}, "v": "a"}),
        ("TEXT", "id=f'{ctx.now:%s}', v=x", {"v": "a"}),
        ("TEXT", "id=x, v=ctx.random.choice('ht')", {"id": "a"}),
        ("TEXT", "id=x, v=f'{x} got {ctx.new_id()}'", {"id": "a", "v": {"pattern": r"^a got \S*$"}}),
    ],
    ids=["counted", "counted text", "needs ticks", "coin", "beside an argument"],
)
async def test_a_generated_value_is_found_however_it_looks(key, values, row):
    assert (await draft_of_desk(key, values, "a", "b"))[0] == row


async def test_an_id_that_the_solution_spells_out_is_drafted_as_a_ref():
    order = {"customer_id": 1, "lines": [{"sku": "G-0000001", "quantity": 1}]}
    task = Task(prompt="p", environment="warehouse", generate={"size": 5})
    order_id = Episode(task).call("create_order", order).data["id"]
    solution = [
        {"tool": "create_order", "arguments": order},
        {"tool": "cancel_order", "arguments": {"order_id": order_id}},
    ]
    line, order = tomllib.loads(await drafted(task.model_copy(update={"solution": solution})))["expect"]
    assert line["row"]["order_id"] == {"ref": "orders_1.id"}
    assert (order["row"]["status"], "id" in order["row"]) == ("cancelled", False)


@pytest.mark.e2e
async def test_two_runs_show_what_a_foreign_server_generates():
    insert = "INSERT INTO notes (body) VALUES ('{} ' || hex(randomblob(8)))"
    solution = [{"tool": "sql", "arguments": {"query": insert.format(word)}} for word in ("one", "two")]
    text = await drafted(task_with(expect=[], solution=solution), "process")
    rows = [entry["row"] for entry in tomllib.loads(text)["expect"]]
    assert rows == [{"body": {"pattern": rf"^{word} \S*$"}} for word in ("one", "two")]
