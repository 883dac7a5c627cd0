"""Finding the tasks of a saved run, and trusting its record."""

from pathlib import Path

import pytest

from mcpyard import Task
from mcpyard.reports.run_folder import RunFolder

from saved_runs import save_notes_run, save_run
from support import agent_command, cli


def test_a_task_made_in_memory_must_be_given_again():
    task = Task(name="demo", prompt="p", environment="items", solution=[])
    save_run(task, task.script)
    done = cli("replay", "out")
    assert done.returncode == 2
    assert "was made in Python" in done.stderr

    Path("demo.toml").write_text('prompt = "p"\nenvironment = "items"')
    assert cli("replay", "out", "--task", "demo.toml").stdout.startswith("SAME")


def test_a_task_that_has_moved_must_be_named():
    save_notes_run()
    Path("notes").rename("moved")
    assert "is gone" in cli("regrade", "out").stderr
    assert cli("replay", "out", "--task", "moved").returncode == 0


@pytest.mark.e2e
def test_the_demo_replays_and_regrades():
    assert cli("demo", "--output", "out").returncode == 0
    assert cli("new", "demo").returncode == 0  # A folder of the bundled task's name is not that task.
    assert cli("replay", "out").stdout.startswith("SAME    demo")
    assert cli("regrade", "out").stdout.startswith("PASSED demo: score 1, as before")


@pytest.mark.e2e
def test_a_masked_record_is_not_taken_for_what_happened():
    agent = agent_command("call('items_add_item', item='vercel-review-complete')")
    grants = ["--agent-env", "PLATFORM=vercel", "--sandbox", "process"]
    Path("demo.toml").write_text('prompt = "p"\nenvironment = "items"\nexpect = [{ added = "items" }]')
    assert cli("run", "demo.toml", "--agent-cmd", agent, *grants, "--output", "out").returncode == 0
    assert cli("replay", "out").stdout.startswith("SKIPPED demo")
    assert "is masked" in cli("regrade", "out").stdout
    assert RunFolder(Path("out")).load("demo", 1).score == 1
    cli("run", "demo", "--agent-cmd", "printenv PLATFORM", *grants, "--output", "said")
    assert "score 0, as before" in cli("regrade", "said").stdout  # No check reads the reply.
