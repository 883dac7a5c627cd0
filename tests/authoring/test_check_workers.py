"""`mcpyard check --jobs`."""

import os
import pty
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from checked_tasks import ADD_TWO, BOLT, DESK, ITEMS, written
from support import MCPYARD, PATIENCE, cli, descendants, eventually, json_lines, processes, started

pytestmark = pytest.mark.e2e


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    """The workers' temporary folder. A worker that is killed can't clean up after itself."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


def desk_task(name, code):
    """Save a task whose tool first runs some code."""
    desk = DESK.format(key="INTEGER", argument="v: str", values="v=v")
    Path(f"{name}.py").write_text(
        "import os, time\n" + desk.replace("    ctx.insert", f"    {code}\n    ctx.insert")
    )
    solution = 'solution = [{ tool = "put", arguments.v = "p" }]\nexpect = [{ added = "t", row.v = "p" }]'
    Path(f"{name}.toml").write_text(f'prompt = "p"\nenvironment = "{name}.py"\n{solution}')
    return f"{name}.toml"


def test_the_output_is_the_same_for_any_number_of_jobs():
    weak = written(f'{ITEMS}{ADD_TWO}expect = [{BOLT}, {{ added = "items" }}]')
    tasks = ["two-orders", weak, desk_task("noisy", "print('noise')"), "demo"]
    for options in ([], ["--json"]):
        alone = cli("check", *tasks, *options)
        together = cli("check", *tasks, *options, "--jobs", 3)
        assert (together.returncode, together.stdout) == (1, alone.stdout)
    assert [line["task"] for line in json_lines(together.stdout)] == ["two-orders", "t", "noisy", "demo"]


def test_a_tool_that_kills_its_worker_is_an_error_of_that_task_alone():
    fatal = [desk_task(name, "os._exit(7)") for name in ("first", "second")]
    done = cli("check", *fatal, "demo", "--jobs", 2, "--json")
    lines = json_lines(done.stdout)
    assert (done.returncode, [line["status"] for line in lines]) == (3, ["error", "error", "passed"])
    assert "status 7" in lines[0]["reasons"][0]


@pytest.mark.parametrize(
    ("number", "options"),
    [(signal.SIGINT, []), (signal.SIGINT, ["--sandbox", "process"]), (signal.SIGKILL, [])],
)
def test_tasks_are_checked_side_by_side_and_a_signal_leaves_nothing(
    tmp_path, temporary_folder, number, options
):
    tasks = []
    for name in ("one", "two"):
        marker = f"open({str(tmp_path / name)!r}, 'a').close()"
        tasks.append(desk_task(name, f"{marker}; time.sleep(0.3)"))

    with started(MCPYARD, "check", *tasks, "--jobs", 2, *options, stderr=subprocess.PIPE) as process:
        eventually(lambda: (tmp_path / "one").exists() and (tmp_path / "two").exists())
        children = descendants(process.pid)
        process.send_signal(number)
        stdout, stderr = process.communicate(timeout=PATIENCE)

    assert sum("check_workers" in command for command in children.values()) == 2
    if number == signal.SIGINT:
        assert (process.returncode, stdout, stderr) == (130, "", "Interrupted.\n")
        assert children.keys().isdisjoint(processes())
    eventually(lambda: children.keys().isdisjoint(processes()))
    assert list(temporary_folder.iterdir()) == []


def test_a_terminal_gets_a_bar_unless_the_output_is_json():
    def shown(*options):
        ours, theirs = pty.openpty()
        argv = [MCPYARD, "check", "demo", "tidy", *options]
        output = b""
        with subprocess.Popen(argv, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
            os.close(theirs)
            with suppress(OSError):
                while chunk := os.read(ours, 4096):
                    output += chunk
        os.close(ours)
        return output.decode()

    text = shown()
    assert "2/2" in text
    assert "tasks checked" in text
    assert [line["task"] for line in json_lines(shown("--json"))] == ["demo", "tidy"]
