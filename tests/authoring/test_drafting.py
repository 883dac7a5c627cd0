"""The expectations that `check --draft` writes."""

import tomllib
from pathlib import Path
from random import Random

import pytest

from mcpyard import Episode, InputError, Task, load_task
from mcpyard.authoring.checking import check_tasks
from mcpyard.runner.sandboxes.choice import SandboxChoice

from checked_tasks import ADD_TWO, FILE_TWO, ITEMS, checked, drafted, holes, written
from support import cli


async def test_a_draft_leaves_out_ids_and_times_and_has_no_hole():
    written(FILE_TWO)
    text = await drafted(load_task("t.toml"))
    assert tomllib.loads(text)["expect"][0] == {"added": "notes", "row": {"ticket": {"ref": "tickets_1.id"}}}
    report = await checked(FILE_TWO + text)
    assert (report.holes, report.reorderings) == ([], 5)
    assert set(await holes(FILE_TWO + text.replace('kind = "bug", ', ""))) == {"unpinned:tickets.kind"}
    assert set(await holes(FILE_TWO + text.replace('{ ref = "tickets_1.id" }', "{ any = true }"))) == {
        "argument:3.ticket"
    }


@pytest.mark.parametrize("name", ["two-orders", "order-to-door", "close-account"])
async def test_a_draft_of_a_bundled_task_has_no_hole(name):
    task = load_task(name)
    text = Path(task.location).read_text()
    solution = text[text.index("[[solution]]") :]
    head = f'prompt = "p"\nenvironment = "warehouse"\nseed = "{task.folder / "depot"}"\n'
    assert not await holes(f"{head}{await drafted(task)}{solution}")


def test_the_command_prints_a_draft_under_the_name_of_its_task():
    done = cli("check", "--draft", written(ITEMS + ADD_TWO))
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "# t")
    rows = [entry["row"] for entry in tomllib.loads(done.stdout)["expect"]]
    assert rows == [
        {"name": "bolt"},
        {"name": "pin"},
    ]


async def test_a_solution_that_stops_is_not_drafted():
    solution = 'solution = [{ tool = "items_add_item", arguments.item = 5 }]'
    with pytest.raises(InputError, match=r"t\.toml:4: solution: The script stopped"):
        await drafted(written(ITEMS + solution))


def test_drafting_goes_on_past_a_solution_that_fails():
    for name, tool in [("a", "add"), ("b", "remove"), ("c", "add")]:
        solution = f'solution = [{{ tool = "items_{tool}_item", arguments.item = "{name}" }}]'
        Path(f"{name}.toml").write_text(ITEMS + solution)
    done = cli("check", "--draft", ".")
    assert [entry["row"]["name"] for entry in tomllib.loads(done.stdout)["expect"]] == ["a", "c"]
    assert (done.returncode, "b.toml:4: solution: The script stopped" in done.stderr) == (2, True)


def test_drafting_goes_on_past_an_error_and_exits_3():
    Path("checks.py").write_text("def broken(evidence):\n    return 1 / 0\n")
    Path("a.toml").write_text(ITEMS + ADD_TWO + 'python = [{ file = "checks.py", function = "broken" }]')
    Path("b.toml").write_text(ITEMS + ADD_TWO)
    done = cli("check", "--draft", "a.toml", "b.toml")
    assert (done.returncode, done.stdout.splitlines()[0]) == (3, "# b")
    assert "a.toml: A check is broken" in done.stderr


CELL = '''
import json
from datetime import timedelta
from typing import Any
from mcpyard import Context, Environment

env = Environment("cell", schema="CREATE TABLE t (id INTEGER PRIMARY KEY, v)")

@env.tool
def add(ctx: Context, amount: float) -> int:
    """Add to the number."""
    return ctx.execute("UPDATE t SET v = v + ?", amount)

@env.tool
def put(ctx: Context, key: str, value: Any) -> int:
    """Set a field of the document, or remove it."""
    document = json.loads(ctx.value("SELECT v FROM t")) | {key: value}
    if value == "gone":
        del document[key]
    return ctx.execute("UPDATE t SET v = ?", json.dumps(document))

@env.tool
def postpone(ctx: Context, days: int) -> int:
    """Set the time."""
    return ctx.execute("UPDATE t SET v = ?", f"{ctx.now + timedelta(days):%Y-%m-%d %H:%M:%S}")

@env.tool
def log(ctx: Context, text: str) -> int:
    """Add a row, and note it in the document."""
    entry = {"row": ctx.insert("t", v=f"[{ctx.now:%X}] {text}")["id"], "code": ctx.new_id()}
    return ctx.execute("UPDATE t SET v = ? WHERE id = 1", json.dumps(entry))
'''


async def cell_draft(start, tool, *arguments):
    """Draft a task on one cell, and return the task with the draft in it."""
    Path("cell.py").write_text(CELL)
    solution = [{"tool": tool, "arguments": each} for each in arguments]
    task = Task(
        prompt="p", environment="cell.py", seed={"t": [{"v": start}]}, tools=[tool], solution=solution
    )
    return task.model_copy(update=tomllib.loads(await drafted(task)))


def wanted(task):
    return task.given_keys()["expect"][0]["to"]["v"]


def passes(task, tool, *arguments):
    episode = Episode(task)
    for each in arguments:
        assert not episode.call(tool, each).failed
    return episode.grade().passed


async def holes_of(task):
    [report] = await check_tasks([task], SandboxChoice(), print, lambda report: None)
    assert not report.error
    return [(hole.name, hole.what) for hole in report.holes]


def amounts(*numbers):
    return [{"amount": number} for number in numbers]


@pytest.mark.parametrize(
    ("solution", "near", "right", "wrong"),
    [
        ((0.1, 0.2, 0.3), 0.6, (0.3, 0.2, 0.1), 0.6001),
        ((0.1, 0.2, -0.3), 0.0, (-0.3, 0.2, 0.1), 1e-6),
        ((1e9, 0.1, 0.2), 1000000000.3, (0.2, 0.1, 1e9), 1000000000.31),
        ((2e-12,), 2e-12, (1e-12, 1e-12), 3e-12),
    ],
)
async def test_a_float_gets_a_tolerance_for_rounding_and_no_more(solution, near, right, wrong):
    task = await cell_draft(0.0, "add", *amounts(*solution))
    assert wanted(task)["near"] == near
    assert passes(task, "add", *amounts(*right))
    assert not passes(task, "add", *amounts(wrong))


async def test_json_gets_a_matcher_for_only_the_paths_that_changed():
    city, pet = {"key": "city", "value": "Oslo"}, {"key": "pet", "value": {"kind": "cat"}}
    task = await cell_draft({"name": "Ann"}, "put", city, pet)
    assert wanted(task) == {"json": {"city": "Oslo", "pet.kind": "cat"}, "only": True}
    assert passes(task, "put", pet, city)
    assert not passes(task, "put", pet, city, {"key": "name", "value": "Bo"})
    assert await holes_of(task) == []


@pytest.mark.parametrize("key", ["name", "tags", "home", "new", "a.b", ""])
@pytest.mark.parametrize(
    "value", ["gone", None, {}, [], [{"a": 1.5}], {"a": {"b.c": 1}}, {"z": 2}, '{"z": 2}'], ids=repr
)
async def test_any_edit_of_json_is_drafted_so_that_it_passes_and_a_further_one_fails(key, value):
    edits = [{"key": key, "value": value}, {"key": "done", "value": True}]
    task = await cell_draft({"name": "Ann", "tags": [1], "home": {"y": 1, "z": 1}}, "put", *edits)
    assert passes(task, "put", *edits[::-1])
    assert not passes(task, "put", *edits, {"key": "other", "value": 1})
    assert not passes(task, "put", *edits, {"key": key, "value": {"other": 1}})


@pytest.mark.parametrize("start", [{"blob": "00ff"}, {"real": "inf"}, 'it\'s "so" \\ \x7f\n'], ids=repr)
async def test_a_value_that_toml_cannot_say_plainly_is_drafted_and_matched(start):
    Path("cell.py").write_text(
        CELL.replace("UPDATE t SET v = v + ?", "INSERT INTO t (v) SELECT v FROM t WHERE ?")
    )
    solution = [{"tool": "add", "arguments": {"amount": 1}}]
    task = Task(prompt="p", environment="cell.py", seed={"t": [{"v": start}]}, solution=solution)
    task = task.model_copy(update=tomllib.loads(await drafted(task)))
    assert passes(task, "add", *amounts(1))
    assert not passes(task.model_copy(update={"seed": {"t": [{"v": {"blob": "00"}}]}}), "add", *amounts(1))


async def test_a_later_time_is_drafted_as_a_range_that_a_reader_knows():
    task = await cell_draft("", "postpone", {"days": 12})
    assert wanted(task) == {"min": "2026-01-13 09:00:00", "max": "2026-01-13 09:00:59"}
    assert passes(task, "postpone", {"days": 1}, {"days": 2}, {"days": 12})


async def test_ids_and_times_are_found_inside_text_and_json():
    task = await cell_draft("{}", "log", {"text": "door (2) open"})
    document, line = task.given_keys()["expect"]
    assert document["to"]["v"] == {"json": {"row": {"ref": "t_1.id"}, "code": {"null": False}}, "only": True}
    assert line["row"]["v"] == {"pattern": r"^\[09:00:\S*\] door \(2\) open$"}
    assert await holes_of(task) == []


def random_solution(task, random, length):
    """Return calls that work one after another, with arguments from the schemas and the current rows."""
    episode = Episode(task)
    tools = [tool for tool in episode.tools if not tool["annotations"].get("readOnlyHint")]
    solution = []
    for _ in range(length):
        rows = [row for table in episode.state().values() for row in table[-6:]]
        tool = random.choice(tools)
        name = tool["name"]
        schema = tool["inputSchema"]
        for _ in range(60):
            arguments = random_value("", schema, schema.get("$defs", {}), rows, random)
            if episode.fork().call(name, arguments).changes:
                episode.call(name, arguments)
                solution.append({"tool": name, "arguments": arguments})
                break
    return solution


def random_value(name, schema, definitions, rows, random):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema:
        schema = schema["anyOf"][0]
    if "enum" in schema:
        return random.choice(schema["enum"])

    match schema["type"]:
        case "object":
            names = [
                key for key in schema["properties"] if key in schema["required"] or random.random() < 0.2
            ]
            return {
                key: random_value(key, schema["properties"][key], definitions, rows, random) for key in names
            }
        case "array":
            return [
                random_value(name, schema["items"], definitions, rows, random)
                for _ in range(random.randint(1, 2))
            ]
        case "boolean":
            return random.random() < 0.5

    kind = int if schema["type"] == "integer" else str
    known = [row[name] for row in rows if isinstance(row.get(name), kind)]
    known = known or [value for row in rows for value in row.values() if isinstance(value, kind)]
    fresh = random.randint(1, 5) if kind is int else f"NEW-{random.randrange(100, 999)}"
    return random.choice(known) if known and random.random() < 0.7 else fresh


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.e2e) for seed in range(1, 8))])
@pytest.mark.parametrize("name", ["tidy", "two-orders"])
async def test_the_draft_of_a_random_solution_passes_it_and_has_no_hole(name, seed):
    model = load_task(name)
    task = model.model_copy(update={"expect": [], "allow": [], "accept": [], "reply": [], "calls": []})
    task = task.model_copy(update={"solution": random_solution(task, Random(seed), length=5)})
    task = task.model_copy(update=tomllib.loads(await drafted(task)))
    assert task.expect

    episode = Episode(task)
    assert episode.grade(episode.play()).passed
    assert await holes_of(task) == []
