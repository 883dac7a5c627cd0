"""An environment of Python objects, and a benchmark of our own that is plugged in, through real episodes."""

import asyncio
import json
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from mcpyard import InputError, Task, load_task
from mcpyard.bridges.objects.loading import load_benchmark
from mcpyard.object_sources import BENCHMARK_ENTRY_POINTS, benchmark_adapters
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

from support import agent_command, cli, json_lines, need_bwrap

SHOP = """
import os
from mcpyard import ToolError
from mcpyard.objects import ObjectEnvironment

def cancel(state, order: str) -> dict:
    state["log"].append(order)
    if order == "fatal":
        os._exit(1)
    while order == "endless":
        pass
    if order not in state["orders"]:
        raise ToolError("No such order.")
    state["orders"][order]["status"] = "cancelled"
    return state["orders"][order]

def make_state():
    return {"orders": {"A": {"status": "open"}, "B": {"status": "open"}}, "log": []}

environment = ObjectEnvironment(make_state, [cancel])
"""
TASK = """
prompt = "Cancel A."
environment = { objects = "shop.py" }
limits = { call_seconds = 0.2 }
solution = [{ tool = "cancel", arguments = { order = "A" } }]
expect = [
    { changed = "orders", where = { _key = "A" }, to = { status = "cancelled" } },
    { added = "log", row = { value = "A" } },
]
"""
LOOSE = """
from mcpyard.benchmark import Action, Benchmark, BenchmarkTask, BenchmarkTurn, Grade
from shop import environment

class Loose(Benchmark):
    packages = ["tomllib"]

    def tasks(self):
        turns = [BenchmarkTurn("Cancel A.", [Action("cancel", {"order": "A"})])]
        for name in ("loose", "idle", "broken"):
            yield BenchmarkTask(name, turns)
        yield BenchmarkTask("judged", turns, tags=["judge-left-out"])

    def start(self, task):
        return environment

    def grade(self, task, attempt):
        if task.id == "broken" or attempt.reply == "crash":
            raise KeyError("oops")
        done = attempt.state["orders"]["A"]["status"] == "cancelled"
        passes = done or task.id in ("idle", "judged")
        return Grade(float(passes), scores={"brief": len(attempt.actions) == 1})
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(SHOP)
    (tmp_path / "cancel.toml").write_text(TASK)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def loose(shop, monkeypatch):
    (shop / "loose.py").write_text(LOOSE)
    monkeypatch.syspath_prepend(shop)
    monkeypatch.setitem(
        benchmark_adapters(), "loose", EntryPoint("loose", "loose:Loose", BENCHMARK_ENTRY_POINTS)
    )


async def result_of(runtime, task, *orders):
    async with runtime.episode(task) as episode:
        for order in orders:
            await episode.call("cancel", {"order": order})
        return await episode.finish()


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({"objects": "absent.py"}, "there is no 'absent.py' beside the task"),
        ({"objects": "shop.py", "python": "absent"}, "there is no Python at 'absent'"),
        ({"benchmark": "agentdojp:banking", "task": "1"}, "agentdojo"),
        ({"objects": "shop.py", "pyton": "x"}, "python"),
    ],
)
def test_a_wrong_source_is_refused(shop, environment, words):
    with pytest.raises(InputError, match=words):
        Task(prompt="Do it.", environment=environment)


def test_the_file_is_in_the_checksum_and_hidden(shop):
    before = load_task("cancel.toml")
    assert shop / "shop.py" in before.files
    checksum = before.checksum
    (shop / "shop.py").write_text(SHOP + "# More.")
    assert load_task("cancel.toml").checksum != checksum


@pytest.mark.e2e
def test_a_benchmarks_checksum_covers_its_adapter_and_not_its_place(loose, shop):
    [before] = load_benchmark("loose:all:loose", sandbox="process")
    elsewhere = before.environment.model_dump() | {"python": None, "folders": ["/elsewhere"]}
    moved = Task(**before.given_keys() | {"environment": elsewhere})
    assert (moved.checksum, moved.setup_checksum) == (before.checksum, before.setup_checksum)

    (shop / "loose.py").write_text(LOOSE.replace("float(passes)", "1.0"))
    [after] = load_benchmark("loose:all:loose", sandbox="process")
    assert after.checksum != before.checksum
    assert after.setup_checksum == before.setup_checksum


def test_python_goes_only_with_a_benchmark():
    assert "--python goes with" in cli("run", "demo", "--python", sys.executable).stderr
    assert "is not a program" in cli("run", "agentdojo:banking", "--python", "/absent").stderr


@pytest.mark.e2e
async def test_episodes_in_one_process_are_graded_and_recorded_apart(shop):
    task = load_task("cancel.toml")
    async with Runtime(Providers.plain_processes()) as runtime:
        plans = [("C", "endless", "A"), ("A", "B"), ()]
        right, too_much, idle = await asyncio.gather(*(result_of(runtime, task, *plan) for plan in plans))
        assert len(runtime.sandboxes.entries) == 1

        killer = await result_of(runtime, task, "B", "fatal")
        after = await result_of(runtime, task, "A")

    assert [result.score for result in (right, too_much, idle, killer, after)] == [1, 0, 0, 0, 1]
    assert [len(call.changes) for call in right.calls] == [0, 0, 2]
    assert "more than 0.2 seconds" in right.calls[1].bug
    assert any("Unexpected" in reason and '"B"' in reason for reason in too_much.reasons)
    assert killer.ending_detail == "A call of cancel killed the environment."
    assert after.state_hash == right.state_hash


@pytest.mark.e2e
def test_a_benchmark_gives_the_score_with_the_strict_verdict_beside_it(loose):
    def run(task, orders, reply="Done."):
        calls = [{"tool": "cancel", "arguments": {"order": order}} for order in orders]
        Path("script.json").write_text(json.dumps({"calls": calls, "reply": reply}))
        done = cli(
            "run", f"loose:all:{task}", "--agent", "script:script.json", "--sandbox", "process", "--json"
        )
        return json_lines(done.stdout)[0]

    line = run("loose", "AB")
    assert (line["task"], line["score"], line["scores"]) == ("loose-all-loose", 1, {"strict": 0, "brief": 0})
    assert run("loose", "A", "crash")["score"] == 0
    assert run("broken", "A")["status"] == "error"

    first = sorted(Path("mcpyard-runs").glob("run-*/episodes/loose-all-loose"))[0].parents[1]
    regraded = cli("regrade", first, "--sandbox", "process", "--json")
    assert json_lines(regraded.stdout)[0]["status"] != "error", regraded.stdout


@pytest.mark.e2e
def test_an_audit_keeps_defects_from_notes_and_its_findings_replay(loose):
    done = cli(
        "check",
        "loose:all:loose",
        "loose:all:idle",
        "loose:all:judged",
        "--sandbox",
        "process",
        "--findings",
        "found",
        "--json",
    )
    sound, idle, judged = json_lines(done.stdout)
    assert (judged["status"], judged["notes"][0]["kind"]) == ("passed", "left-to-judge")
    assert "the part of the score that a model judges is left out" in done.stderr
    assert (sound["status"], [note["kind"] for note in sound["notes"]]) == ("passed", ["extra-write"])
    assert (idle["status"], [hole["kind"] for hole in idle["holes"]]) == ("failed", ["nothing-passes"])

    [script] = Path("found/loose-all-loose").iterdir()
    replayed = cli("run", "loose:all:loose", "--agent", f"script:{script}", "--sandbox", "process", "--json")
    [line] = json_lines(replayed.stdout)
    assert (line["score"], line["scores"]["strict"]) == (1, 0)


@pytest.mark.e2e
def test_an_agent_cannot_read_a_benchmark_that_its_mount_holds(loose, shop):
    need_bwrap()
    secret = shop / "libraries/their_data"
    secret.mkdir(parents=True)
    (secret / "answers.txt").write_text("the answers")
    (shop / "loose.py").write_text(
        LOOSE.replace('packages = ["tomllib"]', f"data_folders = [{str(secret)!r}]")
    )
    command = agent_command(
        f"import os; print(os.listdir({str(secret.parent)!r}), os.listdir({str(secret)!r}))"
    )
    done = cli(
        "run",
        "loose:all:loose",
        "--agent-cmd",
        command,
        "--mount",
        secret.parent,
        "--sandbox",
        "bwrap",
        "--json",
    )
    assert json_lines(done.stdout)[0]["reply"] == "['their_data'] []"


@pytest.mark.e2e
def test_an_agent_cannot_read_its_own_copy_of_the_benchmark(loose, shop):
    need_bwrap()
    theirs = shop / "theirs/dojo"
    mine = shop / "mine/lib/python3.11/site-packages"
    for package in (theirs, mine / "dojo", mine / "other"):
        package.mkdir(parents=True)
        (package / "__init__.py").write_text("ANSWER = 4711")
    (shop / "loose.py").write_text(
        LOOSE.replace('packages = ["tomllib"]', f"data_folders = [{str(theirs)!r}]")
    )
    command = agent_command(f"import glob; print(*glob.glob('*/*.py', root_dir={str(mine)!r}))")
    options = ("--agent-cmd", command, "--mount", shop / "mine", "--sandbox", "bwrap", "--json")
    done = cli("run", "loose:all:loose", *options)
    assert json_lines(done.stdout)[0]["reply"] == "other/__init__.py"


@pytest.mark.e2e
def test_an_installed_adapter_is_copied_alone_and_hidden_with_its_modules(shop, monkeypatch):
    need_bwrap()
    site = shop / "site-packages"
    site.mkdir()
    (site / "alone.py").write_text(SHOP + LOOSE.replace("from shop import environment", "import json5"))
    (site / "json5.py").write_text("")
    monkeypatch.syspath_prepend(site)
    entry_point = EntryPoint("alone", "alone:Loose", BENCHMARK_ENTRY_POINTS)
    monkeypatch.setitem(benchmark_adapters(), "alone", entry_point)
    assert "No module named 'json5'" in cli("run", "alone:all:loose", "--sandbox", "bwrap").stderr

    (site / "alone.py").write_text(SHOP + LOOSE.replace("from shop import environment", ""))
    command = agent_command(
        "import subprocess\n"
        f"print(subprocess.run(['grep', '-rl', 'Cancel A', {str(site)!r}], capture_output=True).stdout)\n"
        f"print(open({str(site / 'json5.py')!r}).read() + 'seen')"
    )
    options = ("--agent-cmd", command, "--mount", site, "--sandbox", "bwrap", "--json")
    done = cli("run", "alone:all:loose", *options)
    assert json_lines(done.stdout)[0]["reply"].split() == ["b''", "seen"], done.stderr
