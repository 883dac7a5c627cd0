import json
import re
import sys
import tomllib
from contextlib import nullcontext
from pathlib import Path

import jsonschema
import pytest

from mcpyard import Episode, InputError, load_task
from mcpyard.authoring.drafting import draft
from mcpyard.authoring.mutation import find_holes, likeness_of_solution
from mcpyard.authoring.players import InProcess
from mcpyard.authoring.validation import load_for_checking
from mcpyard.env_server.template import template_state
from mcpyard.shapes import Shape
from mcpyard.task_files import BUNDLED_TASKS

from support import ROOT, json_lines, mcpyard

ITEMS = 'prompt = "Is it done?"\nenvironment = "items"\nseed.items = ["nut", "scrap"]\n'
ADD_TWO = """solution = [
    { tool = "items_add_item", arguments = { item = "bolt" } },
    { tool = "items_add_item", arguments = { item = "pin" } },
]
"""
BOLT, PIN = ('{ added = "items", row = { name = "' + name + '" } }' for name in ("bolt", "pin"))
TICKETS = '''
from typing import Literal
from mcpyard import Context, Environment

env = Environment("tickets", schema="""
CREATE TABLE tickets (id TEXT PRIMARY KEY, title TEXT NOT NULL, kind TEXT, tags TEXT, at TEXT, secret TEXT);
CREATE TABLE notes (id INTEGER PRIMARY KEY, ticket TEXT REFERENCES tickets, at INTEGER DEFAULT (unixepoch()))
""")

@env.tool
def file(ctx: Context, title: str, kind: Literal["bug"], tags: list[str]) -> dict[str, str]:
    """File a ticket."""
    row = dict(title=title, kind=kind, tags=",".join(sorted(tags)), at=ctx.now.isoformat())
    return ctx.insert("tickets", id=ctx.new_id(), secret=ctx.new_id(), **row)

@env.tool
def flag(ctx: Context, ticket: str) -> int:
    """Flag a ticket."""
    return ctx.insert("notes", ticket=ticket)["id"]
'''
FILE_TWO = """prompt = "p"
environment = "tickets.py"
solution = [
    { tool = "file", arguments = { title = "one", kind = "bug", tags = ["a", "b"] }, save = "first" },
    { tool = "file", arguments = { title = "two", kind = "bug", tags = ["a"] } },
    { tool = "flag", arguments = { ticket = { "$from" = "first.id" } } },
]
"""


async def checked(text):
    Path("tickets.py").write_text(TICKETS)
    Path("t.toml").write_text(text)
    return await find_holes(InProcess(load_task("t.toml")))


async def holes(text):
    return {hole.name: hole for hole in (await checked(text)).holes}


async def drafted(task):
    player = InProcess(task)
    return draft(await likeness_of_solution(player, await player.sample(), await player.play(task.script)))


def test_every_bundled_task_passes_and_the_docs_count_its_mutants():
    done = mcpyard("check", "items", "warehouse", "--json", timeout=500)
    lines = json_lines(done.stdout)
    assert (done.returncode, [line["reasons"] for line in lines if line["reasons"]]) == (0, [])
    assert len(lines) >= 25
    stated = re.search(r"The (\d+) bundled tasks kill ([\d,]+) mutants", (ROOT / "docs/check.md").read_text())
    assert stated.groups() == (str(len(lines)), f"{sum(line['killed'] for line in lines):,}")


@pytest.mark.parametrize(
    ("checks", "found"),
    [
        (f"expect = [{BOLT}, {PIN}]", set()),
        (
            f"expect = [{BOLT}]\nallow = [{PIN[:-1]}, count = 1 }}]",
            {"drop:2", "stop:1", "extra:items_remove_item"},
        ),
        (
            f"expect = [{BOLT[:-1]}, count = {{ min = 1 }} }}, {PIN}]",
            {"repeat:1", "argument:1.times", "extra:items_add_item"},
        ),
        (f'expect = [{BOLT}, {{ added = "items" }}]', {"argument:2.item", "extra:items_rename_item"}),
        (f'expect = [{BOLT}, {PIN}]\nallow = [{{ removed = "items" }}]', {"extra:items_remove_item"}),
        (f'expect = [{BOLT}, {{ added = "items", row = {{ id = 4, name = "pin" }} }}]', {"reorder:2"}),
        (f"expect = [{BOLT}]", {"solution"}),
        (
            f'expect = [{BOLT}, {PIN}]\npartial_credit = true\nsql = [{{ query = "SELECT 1", returns = 1 }}]',
            {"nothing"},
        ),
        (f'expect = [{BOLT}, {PIN}]\naccept = [{{ hole = "dorp:1", because = "x" }}]', {"accept"}),
    ],
    ids=lambda value: " ".join(sorted(value)) if isinstance(value, set) else "",
)
async def test_each_kind_of_hole_is_found_and_no_other(checks, found):
    assert set(await holes(ITEMS + ADD_TWO + checks)) == found


async def test_an_order_that_the_task_asks_for_is_no_hole():
    calls = (
        'calls = [{ tool = "items_add_item", arguments = { item = "bolt" }, before = "items_remove_item" }]'
    )
    solution = ADD_TWO.replace(
        'add_item", arguments = { item = "pin"', 'remove_item", arguments = { item = "nut"'
    )
    assert not await holes(
        f'{ITEMS}{solution}{calls}\nexpect = [{BOLT}, {{ removed = "items", where.id = 1 }}]'
    )


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("", "doing nothing"),
        ('reply = [{ pattern = "Done|nut" }]', "Done."),
        ('reply = [{ pattern = "it|nut" }]', "prompt"),
    ],
)
async def test_a_question_needs_a_check_that_only_an_answer_passes(check, words):
    [hole] = (await holes(f'{ITEMS}solution = [{{ tool = "list_items" }}]\n{check}')).values()
    assert words in hole.what
    assert "[[reply]]" in hole.fix


@pytest.mark.parametrize(
    ("check", "found", "through"),
    [
        ("{ number = 12 }", None, ""),
        ('{ contains = ["3", "12"] }', None, ""),
        ('{ contains = "A-7" }', None, ""),
        ("{ pattern = '12' }", "reply:12", "112 for 12"),
        (r"{ pattern = '\b12' }", "reply:12", "121 for 12"),
        ("{ number = { min = 10 } }", "reply:12", "13 for 12"),
        (r"{ pattern = ' \d' }", "reply:all", "every number"),
        ("{ number = 12 }, { pattern = 'shelf 3' }", "reply:3", "31 for 3"),
    ],
)
async def test_a_reply_check_that_takes_a_wrong_number_is_a_hole(check, found, through):
    task = f'{ITEMS}solution = [{{ tool = "list_items" }}]\nreply = [{check}]\n'
    task += 'solution_reply = "In A-7, shelf 3 holds 12."\n'
    assert [(name, through in hole.what) for name, hole in (await holes(task)).items()] == (
        [(found, True)] if found else []
    )
    assert not await holes(task + 'accept = [{ hole = "reply:*", because = "near enough" }]')


async def test_a_hole_comes_with_the_expectation_that_closes_it_or_can_be_accepted():
    weak = f'{ITEMS}{ADD_TWO}[[expect]]\nadded = "items"\nrow.name = "bolt"\n'
    hole = (await holes(weak + '[[expect]]\nadded = "items"'))["argument:2.item"]
    assert hole.where == ("expect", 1)
    assert not await holes(weak + hole.expectation)
    report = await checked(
        weak + '[[expect]]\nadded = "items"\n[[accept]]\nhole = "argument:*"\nbecause = "any"'
    )
    assert ([left.name for left in report.holes], report.accepted) == (["extra:items_rename_item"], [hole])


async def test_a_draft_leaves_out_ids_and_times_and_has_no_hole():
    await checked(FILE_TWO)
    text = await drafted(load_task("t.toml"))
    assert tomllib.loads(text)["expect"][0] == {"added": "notes", "row": {"ticket": {"ref": "tickets_1.id"}}}
    report = await checked(FILE_TWO + text)
    assert (report.holes, report.reorderings) == ([], 3)
    assert set(await holes(FILE_TWO + text.replace('kind = "bug", ', ""))) == {"unpinned:tickets.kind"}
    assert set(await holes(FILE_TWO + text.replace('{ ref = "tickets_1.id" }', "{ any = true }"))) == {
        "argument:3.ticket"
    }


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
    await checked(head := FILE_TWO.replace("tickets.py", "odd.py"))
    text = await drafted(load_task("t.toml"))
    assert "secret" not in text
    report = await checked(head + text)
    assert (report.holes, report.reorderings) == ([], 3)


@pytest.mark.parametrize("name", ["two-orders", "order-to-door", "close-account"])
async def test_a_draft_of_a_bundled_task_has_no_hole(name):
    task = load_task(name)
    solution = task.document.text[task.document.text.index("[[solution]]") :]
    head = f'prompt = "p"\nenvironment = "warehouse"\nseed = "{task.folder / "depot"}"\n'
    assert not await holes(f"{head}{await drafted(task)}{solution}")


async def test_a_solution_that_is_not_repeatable_or_crashes_a_tool_is_found():
    for code, words in (("str(__import__('uuid').uuid4())", "second time"), ("1 / 0", "ZeroDivisionError")):
        Path("odd.py").write_text(TICKETS.replace("secret=ctx.new_id()", f"secret={code}"))
        text = (
            FILE_TWO.replace("tickets.py", "odd.py") + 'allow = [{ added = "tickets" }, { added = "notes" }]'
        )
        assert words in (await holes(text))["solution"].what


def test_static_mistakes_come_all_at_once():
    text = (BUNDLED_TASKS / "items/tidy.toml").read_text()
    for old, new in (
        ("row =", "roe ="),
        ("to = { name", "to = { nmae"),
        ("items_remove_item", "remove_item"),
        ('{ name = "nut" }, ', '{ nam = "nut" }, '),
    ):
        text = text.replace(old, new, 1)
    Path("t.toml").write_text(text + '[[calls]]\ntool = "list_item"\n[[calls]]\narguments.itme = 1')
    with pytest.raises(InputError) as caught:
        load_for_checking(["t.toml"])
    assert [(problem.line, problem.what.split(":")[0]) for problem in caught.value.problems] == [
        (5, "seed.items[1].nam"),
        (9, "expect[1].roe"),
        (14, "expect[2].to.nmae"),
        (29, "solution[3].tool"),
        (32, "calls[1].tool"),
        (34, "calls[2].arguments.itme"),
    ]


def test_a_wrong_key_hides_neither_a_wrong_environment_nor_a_missing_seed():
    Path("t.toml").write_text('promt = "p"\nenvironment = "itmes"\nseed = "gone.json"')
    with pytest.raises(InputError, match=r"(?s)promt.*itmes.*gone\.json"):
        load_for_checking(["t.toml"])


def test_the_json_schema_takes_every_bundled_task_and_no_misspelt_key():
    schema = json.loads(mcpyard("check", "--schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for file in BUNDLED_TASKS.glob("*/*.toml"):
        validator.validate(tomllib.loads(file.read_text()))
    assert not validator.is_valid(
        tomllib.loads(ITEMS + 'expect = [{ added = "items", row.name.patern = "x" }]')
    )


SERVER = """
import json, sys
items = []
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("items_add_item", "list_items")]
for line in sys.stdin:
    match request := json.loads(line):
        case {"method": "initialize"}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
            answer = {"result": {"protocolVersion": "2025-06-18", **about}}
        case {"method": "tools/list"}:
            answer = {"result": {"tools": TOOLS}}
        case {"method": "tools/call", "params": params}:
            items += (params.get("arguments") or {}).values()
            answer = {"result": {"content": [], "structuredContent": {"items": items}}}
        case _:
            answer = {"error": {"code": -32601, "message": "Unknown method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def test_a_foreign_server_is_checked_and_replayed_through_the_gateway():
    Path("server.py").write_text(SERVER)
    Path("t.toml").write_text(f"""
prompt = "Add a bolt."
expect = [{{ added = "items" }}]
solution = [{{ tool = "items_add_item", arguments = {{ item = "bolt" }} }}]
tools = ["items_add_item"]

[environment]
command = ["{sys.executable}", "-S", "{{here}}/server.py"]
mounts = ["server.py"]
seed.calls = [{{ tool = "items_add_item", arguments = {{ item = "nut" }} }}]
state.calls = [{{ tool = "list_items" }}]
""")
    done = mcpyard("check", "t.toml", "--sandbox", "process", "--json", timeout=500)
    [line] = json_lines(done.stdout)
    assert (done.returncode, [hole["name"] for hole in line["holes"]]) == (1, ["argument:1.item"]), (
        done.stderr
    )
    assert '"bolt"' in line["holes"][0]["expectation"]
    assert mcpyard("run", "t.toml", "--sandbox", "process", "--output", "out").returncode == 0
    assert mcpyard("replay", "out", "--sandbox", "process").stdout.startswith("SAME")
    Path("t.toml").write_text(Path("t.toml").read_text().replace('added = "items"', 'removed = "items"'))
    assert "FAILED t: score 0, was score 1" in mcpyard("regrade", "out", "--sandbox", "process").stdout


DESK = '''
from datetime import timedelta
from mcpyard import Context, Environment

env = Environment("desk", schema="CREATE TABLE t (id {key} PRIMARY KEY, v)")

@env.tool
def put(ctx: Context, {argument}) -> int:
    """Store it."""
    ctx.insert("t", {values})
    return 1
'''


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
    await checked(head := FILE_TWO.replace("tickets.py", "odd.py"))
    text = await drafted(task := load_task("t.toml"))
    assert ("ticket" in template_state(task).environment.catalog.ids["notes"]) == bool(reference)
    assert not await holes(head + text)
    assert "reorder:2" in await holes(head + text.replace('{ ref = "tickets_1.id" }', "1", 1))


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ('{ json = { "0.sku" = "A" } }', ""),
        ('{ json = { "0.skuu" = "A" } }', "there is no field 'skuu'. Did you mean 'sku'?"),
        ('{ json = { sku = "A" } }', "there is no field 'sku'"),
        ("{ not = { one_of = [{ unordered = [{ json = { quantty = 1 } }] }] } }", "Did you mean 'quantity'?"),
    ],
)
def test_a_misspelt_field_of_an_argument_is_refused(wanted, words):
    calls = f'[[calls]]\ntool = "create_order"\ncount = 0\narguments.lines = {wanted}'
    Path("t.toml").write_text(f'prompt = "p"\nenvironment = "warehouse"\n{calls}')
    with pytest.raises(InputError, match=re.escape(words)) if words else nullcontext():
        assert Episode("t.toml").grade().passed


async def test_one_number_is_not_mistaken_for_the_next():
    task = f'{ITEMS}solution = [{{ tool = "list_items" }}]\nreply = [{{ contains = "4" }}]\n'
    assert not await holes(task + 'solution_reply = "Shelf 3 holds 4."')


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
    await checked(
        f'prompt = "p"\nenvironment = "log.py"\nseed.t = [{{}}, {{}}, {{}}]\nsolution = [{solution}]'
    )
    return tomllib.loads(await drafted(load_task("t.toml")))["expect"]


async def test_a_stamp_on_a_seeded_row_is_not_drafted():
    entries = await draft_of_log(*(("close", f"id = {number}") for number in (1, 2, 3)))
    assert [entry["to"].get("at") for entry in entries] == [None, {"any": True}, {"any": True}]


async def test_neither_a_rows_own_id_nor_one_of_another_table_is_taken_for_a_ref():
    _, flag, post = await draft_of_log(("post", 'v = "p"'), ("flag", "user = 4"))
    assert (flag["row"], post["row"]["thread"]) == ({"kind": "user", "entity": 4}, 4)


def test_any_field_may_be_named_where_a_schema_is_open():
    closed = {"properties": {"size": {}}}
    assert not Shape.of([closed]).inside("colour").arms
    assert Shape.of([closed | {"additionalProperties": {}}]).inside("colour").arms


async def test_a_where_that_fits_another_row_is_a_hole():
    code = DESK.format(key="INTEGER", argument="id: int", values="")
    Path("desk.py").write_text(code.replace('insert("t", )', 'execute("DELETE FROM t WHERE id = ?", id)'))
    rows = ", ".join(f'{{ v = "{"Ann" if number in (2, 70) else number}" }}' for number in range(1, 99))
    task = f'prompt = "p"\nenvironment = "desk.py"\nseed.t = [{rows}]\n'
    task += 'solution = [{ tool = "put", arguments.id = 2 }]\n'
    found = await holes(task + 'expect = [{ removed = "t", where.v = "Ann" }]')
    assert "id = 70 passes" in found["argument:1.id"].what
