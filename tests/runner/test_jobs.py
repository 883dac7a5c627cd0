"""Jobs and their folder: filters, retries, `--resume` and `kill -9`."""

import asyncio
import json
import os
import pty
import random
import shutil
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from mcpyard import Result, Task, load_task, run_job
from mcpyard.agent.nop import Nop
from mcpyard.cli.main import main
from mcpyard.reports.run_folder import RunFolder
from mcpyard.runner.job import Job
from mcpyard.task_files import BUNDLED_TASKS

from support import MCPYARD, PATIENCE, ROOT, cli, eventually, json_lines, mcpyard, run_one, started

DEMO = (BUNDLED_TASKS / "items/demo.toml").read_text()


def saved_files(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).glob("episodes/*/*/result.json")}


def indexed(folder="out"):
    with closing(sqlite3.connect(f"{folder}/index.sqlite")) as index:
        return index.execute("SELECT task, attempt, status FROM episodes ORDER BY 1, 2").fetchall()


@pytest.mark.e2e
def test_a_job_killed_at_random_moments_ends_with_each_attempt_once():
    chance, printed, kept = random.Random(6), [], {}
    job = ["run", "demo", "tidy", "--attempts", 60, "--jobs", 4, "--output", "out", "--resume", "--json"]
    for round_ in range(int(os.environ.get("KILLS", "4"))):
        with started(MCPYARD, *job) as runner:
            if round_ == 0:
                eventually(Path("out").exists)
            else:
                printed += json_lines(runner.stdout.readline())
                time.sleep(chance.uniform(0, 0.05))
            runner.kill()
            printed += json_lines(runner.stdout.read())
        now = saved_files()
        assert kept.items() <= now.items()
        assert all(Result.model_validate_json(data).status == "passed" for data in now.values())
        kept = now
    last = mcpyard(*job)
    assert (last.returncode, len(json_lines(last.stdout))) == (0, 120 - len(kept))
    assert kept and kept.items() <= saved_files().items()
    episodes = [(line["task"], line["attempt"]) for line in printed + json_lines(last.stdout)]
    assert len(episodes) == len(set(episodes))
    assert indexed() == [(task, attempt, "passed") for task in ("demo", "tidy") for attempt in range(1, 61)]
    for result in (folder := RunFolder.open(Path("out"))).results():
        place = folder.place(result.task, result.attempt)
        assert len(json_lines((place / "calls.jsonl").read_text())) == len(result.calls)
        assert json.loads((place / "trajectory.json").read_text())["extra"]["attempt"] == result.attempt
        assert not (place / "earlier").exists()


@pytest.mark.e2e
def test_resume_refuses_a_changed_task_or_agent_and_can_add_attempts(capsys):
    Path("t.toml").write_text(DEMO)
    Path("agent.sh").write_text("echo first")
    job = ["run", "t.toml", "--agent-cmd", "sh agent.sh", "--sandbox", "process", "--output", "out"]
    job += ["--agent-env", "MODEL=small"]
    assert mcpyard(*job).returncode == 1
    before = saved_files()

    def refusal(*arguments):
        assert main(list(arguments)) == 2
        return capsys.readouterr().err

    assert "Pass --resume" in refusal(*job)
    assert "the agent was 'cmd:sh agent.sh'" in refusal("run", "t.toml", "--output", "out", "--resume")
    assert "the task demo was not part of it" in refusal("run", "demo", *job[1:], "--resume")
    assert "the value of MODEL" in refusal(*job[:-1], "MODEL=large", "--resume")
    shutil.copytree(ROOT / "tests/run_format_1/episodes/tidy", "out/episodes/tidy")
    assert "holds episodes of tidy" in refusal(*job, "--resume")
    shutil.rmtree("out/episodes/tidy")
    Path("agent.sh").write_text("echo second")
    assert "agent.sh" in refusal(*job, "--resume")
    Path("agent.sh").write_text("echo first")
    Path("t.toml").write_text(DEMO.replace("starting-item", "another"))
    assert "the task t has changed" in refusal(*job, "--resume")
    Path("t.toml").write_text(f"# A comment changes nothing.\n{DEMO}")
    with RunFolder(Path("out")).locked():
        assert "in use" in refusal(*job, "--resume")
    assert "has no run.json" in refusal("run", "t.toml", "--output", ".", "--resume")

    assert (main([*job, "--resume", "--json"]), capsys.readouterr().out) == (1, "")
    assert saved_files() == before
    Path("out/resources.json").write_text("")  # As a power cut can leave it.
    assert run_one(*job[1:], "--resume", "--attempts", 2)["attempt"] == 2


@pytest.mark.e2e
def test_a_saved_error_is_run_again_only_when_asked():
    job = ["demo", "--agent-cmd", "later", "--sandbox", "process", "--output", "out"]
    env = {"PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"}
    line = run_one(*job, env=env)
    assert (line["status"], line["retried"]) == ("error", [])
    again = mcpyard("run", *job, "--resume", "--json", env=env)
    assert (again.returncode, again.stdout) == (3, "")
    Path("bin").mkdir()
    Path("bin/later").symlink_to(shutil.which("true"))
    assert run_one(*job, "--resume", "--retry-errors", env=env)["status"] == "failed"
    assert [result.status for result in RunFolder(Path("out")).earlier("demo", 1)] == ["error"]


@pytest.mark.parametrize(
    ("outcomes", "tries"),
    [(["failed", "passed"], 1), (["passing", "passed"], 2), (["passing"] * 3, 2), (["lasting", "passed"], 1)],
)
async def test_only_errors_that_may_pass_are_retried(outcomes, tries):
    left = iter(outcomes)

    async def perform(task, attempt, on_call):
        status = outcome if (outcome := next(left)) in ("passed", "failed") else "error"
        return Result(task=task.name, status=status, reasons=[outcome], retryable=outcome == "passing")

    folder = RunFolder(Path())
    await Job([], Nop(), retries=1).work_through(iter([(load_task("demo"), 1)]), 2, perform, folder)
    [result] = folder.results()
    assert (result.reasons, result.retried) == ([outcomes[tries - 1]], outcomes[: tries - 1])
    assert len(folder.earlier("demo", 1)) == tries - 1


@pytest.mark.e2e
def test_a_task_with_only_errors_may_be_mended():
    Path("shop.py").write_text("import no_such_module")
    Path("t.toml").write_text(DEMO.replace('"items"', '"shop.py"', 1))
    job = ["run", "demo", "t.toml", "--sandbox", "process", "--output", "out", "--resume"]
    assert "1 passed, 0 failed, 1 errors" in mcpyard(*job).stdout
    Path("shop.py").write_text("from mcpyard.env_server.bundled.items import env")
    assert "the task t has changed" in mcpyard(*job).stderr
    assert "2 passed" in mcpyard(*job, "--retry-errors").stdout
    Path("shop.py").write_text("from mcpyard.env_server.bundled.items import env  # Now it has a score.")
    assert "the task t has changed" in mcpyard(*job, "--retry-errors").stderr


@pytest.mark.e2e
def test_tasks_are_chosen_by_name_and_tag(capsys):
    for name, tag in {"a1": "easy", "a2": "hard", "b1": "easy"}.items():
        Path(f"{name}.toml").write_text(f'tags = ["{tag}"]\n{DEMO}')
    assert run_one(".", "--agent", "nop", "--name", "a*", "--tag", "easy")["task"] == "a1"
    assert main(["run", ".", "--tag", "esay"]) == 2 and "Did you mean 'easy'?" in capsys.readouterr().err
    assert main(["run", ".", "--tag", "hard", "--name", "b1"]) == 2


@pytest.mark.e2e
def test_a_terminal_shows_the_running_score():
    ours, theirs = pty.openpty()
    argv = [MCPYARD, "run", "demo", "--agent", "nop", "--attempts", "3"]
    with subprocess.Popen(argv, stdout=theirs, env=os.environ | {"TERM": "xterm"}), suppress(OSError):
        os.close(theirs)
        shown = b""
        while data := os.read(ours, 2**16):
            shown += data
    os.close(ours)
    assert b"3/3" in shown and b"score 0.000, 0 errors" in shown


@pytest.mark.parametrize(
    ("reasons", "episodes"),
    [(["No key.\nPort 1", "No key.\nPort 2"], 5), (["No key.", "No program."], 20), (["No key.", None], 20)],
)
async def test_a_job_whose_first_episodes_all_end_in_one_lasting_error_stops(reasons, episodes):
    async def perform(task, attempt, on_call):
        reason = reasons[attempt % 2]
        return Result(
            task=task.name, attempt=attempt, status="error" if reason else "failed", reasons=[reason or ""]
        )

    folder = RunFolder(Path())
    queue = ((load_task("demo"), attempt) for attempt in range(1, 21))
    await Job([], Nop()).work_through(queue, 1, perform, folder)
    assert len(folder.summaries()) == episodes


async def test_a_slow_save_holds_up_no_episode_and_keeps_its_place(monkeypatch):
    second_is_saved = threading.Event()
    events = []

    async def perform(task, attempt, on_call):
        events.append(f"start {attempt}")
        await asyncio.sleep(0)
        events.append(f"end {attempt}")
        return Result(task=task.name, attempt=attempt, status="passed", task_source="demo")

    def save(folder, result):
        if result.attempt == 1:
            assert second_is_saved.wait(PATIENCE)
        second_is_saved.set()

    monkeypatch.setattr(RunFolder, "save", save)
    observer = SimpleNamespace(result=lambda result: events.append(f"report {result.attempt}"))
    queue = ((load_task("demo"), attempt) for attempt in (1, 2))
    await Job([], Nop(), observer=observer).work_through(queue, 1, perform, RunFolder(Path()))
    assert events == ["start 1", "end 1", "start 2", "end 2", "report 1", "report 2"]


@pytest.mark.e2e
def test_a_job_runs_from_python_on_bundled_tasks_and_tasks_in_memory():
    solution = [{"tool": "items_add_item", "arguments": {"item": "bolt"}}]
    own = Task(name="own", prompt="p", environment="items", expect=[{"added": "items"}], solution=solution)
    folder = run_job(["demo", own], attempts=2, jobs=2, output="out")
    assert [(result.task, result.score) for result in folder.results()] == [("demo", 1)] * 2 + [
        ("own", 1)
    ] * 2
    assert len(run_job(["demo", own], attempts=3, output="out", resume=True).summaries()) == 6
    assert "6 same" in cli("replay", "out").stdout
    assert "6 passed, 0 failed, 0 errors. Verdicts changed: 0" in cli("regrade", "out").stdout
