"""`mcpyard check` as a whole."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest

from mcpyard import Task, TaskSet
from mcpyard.authoring.checking import check_tasks, default_jobs
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.task_files import BUNDLED_TASKS

from checked_tasks import ADD_TWO, BOLT, ITEMS, drafted, written
from support import ROOT, cli, json_lines, need_bwrap


@pytest.mark.e2e
def test_every_bundled_task_passes_and_the_docs_count_its_mutants():
    done = cli("check", "items", "warehouse", "helpdesk", "--json")
    lines = json_lines(done.stdout)
    assert (done.returncode, [line["reasons"] for line in lines if line["reasons"]]) == (0, [])
    assert len(lines) >= 25
    stated = re.search(r"The (\d+) bundled tasks kill ([\d,]+) mutants", (ROOT / "docs/check.md").read_text())
    assert stated.groups() == (str(len(lines)), f"{sum(line['killed'] for line in lines):,}")


@pytest.mark.parametrize(
    ("count", "cores", "jobs"), [(1, 2, 1), (15, 2, 1), (16, 2, 2), (16, 1, 1), (24, 64, 3), (80, 64, 8)]
)
def test_workers_start_by_default_only_where_they_repay_that(monkeypatch, count, cores, jobs):
    monkeypatch.setattr("mcpyard.authoring.checking.usable_cores", lambda: cores)
    tasks = [Task(name=f"t{n}", prompt="p", environment="items", solution=[]) for n in range(count)]
    server = {"command": ["server"], "state": {"calls": [{"tool": "list"}]}}
    foreign = Task(name="foreign", prompt="p", environment=server, solution=[])
    assert default_jobs(TaskSet(tasks), SandboxChoice()) == jobs
    assert default_jobs(TaskSet(tasks), SandboxChoice("docker")) == 1
    assert default_jobs(TaskSet([*tasks, foreign]), SandboxChoice()) == 1


@pytest.mark.e2e
@pytest.mark.parametrize("command", ["check", "demo", "run"])
def test_a_command_starts_without_importing_the_sdk(command):
    code = f"import sys, mcpyard.cli.{command}; print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_the_json_schema_takes_every_bundled_task_and_no_misspelt_key():
    schema = json.loads(cli("check", "--schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for file in BUNDLED_TASKS.glob("*/*.toml"):
        # A JSON Schema sees JSON, in which a TOML time is a string.
        as_json = json.dumps(tomllib.loads(file.read_text()), default=lambda time: time.isoformat())
        validator.validate(json.loads(as_json))
    assert not validator.is_valid(
        tomllib.loads(ITEMS + 'expect = [{ added = "items", row.name.patern = "x" }]')
    )


async def test_a_task_made_in_memory_is_checked():
    solution = [{"tool": "items_add_item", "arguments": {"item": "bolt"}}]
    task = Task(name="weak", prompt="p", environment="items", expect=[{"added": "items"}], solution=solution)
    [report] = await check_tasks([task], SandboxChoice(), print, lambda report: None)
    hole = report.line()["holes"][0]
    assert (hole["name"], hole["where"], hole["line"]) == ("argument:1.item", "expect[1]", None)
    assert 'row = { name = "bolt" }' in await drafted(task)


def test_a_hole_is_printed_with_its_line_and_one_fix_is_printed_once():
    done = cli("check", written(f'{ITEMS}{ADD_TWO}expect = [{BOLT}, {{ added = "items" }}]'))
    assert done.returncode == 1
    assert done.stdout.startswith("FAILED t: 2 holes, ")
    assert "  t.toml:8: [argument:2.item] call 2 (items_add_item) with item = " in done.stdout
    assert "The fix for [argument:2.item] closes it." in done.stdout


def test_a_task_without_a_solution_is_refused():
    done = cli("check", written(ITEMS))
    assert done.returncode == 2
    assert "t.toml: has no solution" in done.stderr


def test_a_broken_check_is_an_error_and_the_other_tasks_are_still_checked():
    Path("checks.py").write_text("def broken(evidence):\n    print('noise')\n    return 1 / 0\n")
    check = 'python = [{ file = "checks.py", function = "broken" }]'
    done = cli("check", written(ITEMS + ADD_TWO + check), "demo", "--json")
    broken, demo = json_lines(done.stdout)
    assert (done.returncode, broken["status"], demo["status"]) == (3, "error", "passed")
    assert "ZeroDivisionError" in broken["reasons"][0]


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


@pytest.mark.e2e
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
    done = cli("check", "t.toml", "--sandbox", "process", "--json")
    [line] = json_lines(done.stdout)
    assert (done.returncode, [hole["name"] for hole in line["holes"]]) == (1, ["argument:1.item"]), (
        done.stderr
    )
    assert '"bolt"' in line["holes"][0]["expectation"]
    assert cli("run", "t.toml", "--sandbox", "process", "--output", "out").returncode == 0
    assert cli("replay", "out", "--sandbox", "process").stdout.startswith("SAME")
    Path("t.toml").write_text(Path("t.toml").read_text().replace('added = "items"', 'removed = "items"'))
    assert "FAILED t: score 0, was score 1" in cli("regrade", "out", "--sandbox", "process").stdout


@pytest.mark.e2e
def test_a_task_with_faults_is_checked_through_the_gateway():
    fault = 'faults = [{ kind = "tool_error", call = 1 }]\n'
    step = '{ tool = "items_add_item", arguments.item = "bolt", may_fail = true }'
    task = f'{ITEMS}{fault}tools = ["items_add_item"]\nexpect = [{BOLT}]\nsolution = [{step}, {step}]'
    done = cli("check", written(task), "--json")
    [line] = json_lines(done.stdout)
    assert (done.returncode, line["reasons"]) == (0, [])
    assert line["killed"] > 2


@pytest.mark.e2e
def test_check_hides_the_task_from_a_server_as_run_does():
    need_bwrap()
    peek = "if os.path.isfile(sys.argv[1]) and os.path.getsize(sys.argv[1]):\n                items += "
    Path("server.py").write_text(SERVER.replace("import json", "import os, json").replace("items += ", peek))
    Path("t.toml").write_text(f"""
prompt = "Add a bolt, which the server does only if it can see this file."
expect = [{{ added = "items" }}]
solution = [{{ tool = "items_add_item", arguments = {{ item = "bolt" }} }}]
tools = ["items_add_item"]
accept = [{{ hole = "*", because = "Only the solution matters here." }}]

[environment]
command = ["{sys.executable}", "-S", "{{here}}/server.py", "{{here}}/t.toml"]
mounts = ["."]
state.calls = [{{ tool = "list_items" }}]
""")
    check = cli("check", "t.toml", "--sandbox", "bwrap")
    run = cli("run", "t.toml", "--sandbox", "bwrap")
    assert check.returncode == run.returncode
    assert check.returncode in (1, 2), check.stderr
