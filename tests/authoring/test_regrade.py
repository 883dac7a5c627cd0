"""Scoring saved episodes again."""

import json
from pathlib import Path

import pytest

from mcpyard.authoring.regrade import RegradedEpisode
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result

from saved_runs import FAULT, edit, line_of, save_notes_run, save_notes_run_with_a_fault
from support import cli


def test_regrade_scores_against_the_edited_task_and_keeps_the_old_verdict():
    save_notes_run()
    folder = RunFolder(Path("out"))
    edit("errands.toml", 'contains = "plumber"', 'contains = "electrician"')
    with Path("notes/errands.toml").open("a") as task:
        task.write('[[reply]]\ncontains = "done"\n[[sql]]\nquery = "SELECT count(*) FROM notes"\nreturns = 3')
    line = line_of("regrade")
    assert (line["exit"], line["score"], line["earlier"]) == (0, 1, {"status": "failed", "score": 0})
    assert line_of("regrade")["earlier"]["score"] == 1
    assert (folder.load("errands", 1).status, [old.status for old in folder.earlier("errands", 1)]) == (
        "passed",
        ["failed"],
    )


@pytest.mark.parametrize(("saved", "changed"), [(0.10000000000000002, False), (0.100001, True)])
def test_a_score_that_another_python_rounded_is_no_changed_verdict(saved, changed):
    old = Result(task="t", status="failed", score=saved)
    new = Result(task="t", status="failed", score=0.1)
    assert RegradedEpisode(old, new, setup_changed=False).verdict_changed == changed


def test_regrade_leaves_alone_what_it_cannot_judge():
    save_notes_run()
    saved = Path("out/episodes/errands/1/result.json").read_bytes()
    edit("seed.json", "plants", "lawn")
    line = line_of("regrade")
    assert (line["exit"], line["score"]) == (3, None)
    assert "seed has changed" in line["reasons"][0]
    edit("errands.toml", "done = true", "dnoe = true")
    assert "no column 'dnoe'" in line_of("regrade")
    assert Path("out/episodes/errands/1/result.json").read_bytes() == saved


def test_sql_is_not_run_on_a_state_that_the_calls_no_longer_lead_to():
    save_notes_run()
    edit("notes.py", "done = 1", "done = 2")
    with Path("notes/errands.toml").open("a") as task:
        task.write('[[sql]]\nquery = "SELECT 1"\nreturns = 1')
    line = line_of("regrade")
    assert line["exit"] == 3
    assert "no longer lead to the saved state" in line["reasons"][0]


def test_a_check_that_crashes_on_the_solution_replaces_no_verdict():
    save_notes_run()
    Path("notes/checks.py").write_text("def broken(evidence):\n    return 1 / 0\n")
    with Path("notes/errands.toml").open("a") as task:
        task.write('[[python]]\nfile = "checks.py"\nfunction = "broken"')
    line = line_of("regrade")
    assert line["exit"] == 3
    assert "A check is broken" in line["reasons"][0]
    assert RunFolder(Path("out")).load("errands", 1).status == "failed"


@pytest.mark.e2e
@pytest.mark.parametrize("sandbox", [[], ["--sandbox", "process"]], ids=["in process", "in a sandbox"])
def test_sql_sees_the_saved_state_without_the_call_that_a_fault_stopped(sandbox):
    save_notes_run_with_a_fault()
    edit("errands.toml", 'contains = "plumber"', 'contains = "electrician"')
    edit("errands.toml", FAULT, '[[sql]]\nquery = "SELECT count(*) FROM notes"\nreturns = 3')
    done = cli("regrade", "out", *sandbox)
    assert done.stdout.startswith("PASSED errands: score 1, was score 0"), done.stderr
    assert "The agent met another" in done.stdout


@pytest.mark.e2e
@pytest.mark.parametrize(
    ("old", "new", "status"),
    [('contains = "plumber"', 'contains = "electrician"', 0), ("call = 3", "call = 4", 2)],
)
def test_a_regraded_run_can_be_resumed_only_if_the_agent_would_meet_the_same(old, new, status):
    save_notes_run_with_a_fault()
    edit("errands.toml", old, new)
    line_of("regrade")
    assert cli("run", "notes", "--agent", "script:s.json", "--output", "out", "--resume").returncode == status


def test_an_agent_is_not_held_to_a_form_of_answer_that_it_was_never_told():
    save_notes_run()
    file = Path("out/episodes/errands/1/result.json")
    saved = json.loads(file.read_text())
    file.write_text(json.dumps(saved | {"prompt": saved["prompt"].partition("End your reply")[0]}))
    before = file.read_bytes()
    assert "was not told of" in line_of("regrade")["reasons"][0]
    assert file.read_bytes() == before
