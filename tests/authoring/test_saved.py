"""`replay` and `regrade`."""

import json
import shutil
from pathlib import Path

import pytest

from mcpyard import Episode
from mcpyard.reports.run_folder import RunFolder

from support import agent_command, json_lines, mcpyard

SCRIPT = {
    "calls": [
        {"tool": "find_notes"},
        {"tool": "add_note", "arguments": {"body": {"$literal": {"$from": "nowhere"}}}, "may_fail": True},
        {"tool": "add_note", "arguments": {"body": "Call the electrician"}, "may_fail": True},
        {"tool": "add_note", "arguments": {"body": "Call the electrician"}},
        {"tool": "finish_note", "arguments": {"note_id": 2}},
    ],
    "reply": "All done",
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    mcpyard("new", "notes", cwd=folder)
    with (folder / "notes/errands.toml").open("a") as task:
        task.write('[[faults]]\nkind = "tool_error"\ncall = 3\n')
    (folder / "s.json").write_text(json.dumps(SCRIPT))
    done = mcpyard("run", "notes", "--agent", "script:s.json", "--output", "out", cwd=folder)
    assert done.returncode == 1, done.stderr
    return folder


@pytest.fixture
def command(original):
    """Run a command on a copy of the run, against a copy of the task."""
    shutil.copytree(original, ".", dirs_exist_ok=True)

    def run(*words):
        done = mcpyard(*words, "out", "--task", "notes", "--json")
        return json_lines(done.stdout)[0] | {"exit": done.returncode} if done.stdout else done.stderr

    return run


def edit(file, old, new):
    text = Path("notes", file).read_text()
    assert old in text
    Path("notes", file).write_text(text.replace(old, new))


def test_a_run_replays_from_its_own_task_and_can_be_frozen(original):
    done = mcpyard("replay", original / "out", "--freeze", "next.json")
    assert (done.returncode, done.stdout.split()[:2]) == (0, ["SAME", "errands"]), done.stderr
    Path("t.toml").write_text(f'prompt = "p"\nenvironment = "{original}/notes/notes.py"\nseed = "next.json"')
    assert [note["done"] for note in Episode("t.toml").state()["notes"]] == [0, 1, 0]
    assert Episode("t.toml").seed_hash[:16] in done.stdout


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("notes.py", '{"notes":', '{"found":', "Call 1, find_notes {}, is answered otherwise."),
        ("notes.py", "done = 1", "done = 2", 'Call 5, finish_note {"note_id": 2}, changes other rows.'),
        ("seed.json", "milk", "eggs", "The seed has changed"),
    ],
)
def test_replay_shows_the_first_difference(command, file, old, new, words):
    edit(file, old, new)
    line = command("replay")
    assert (line["exit"], line["status"]) == (1, "differs")
    assert line["detail"].startswith(words)


def test_regrade_scores_against_the_edited_task_and_keeps_the_old_verdict(command):
    folder = RunFolder(Path("out"))
    edit("errands.toml", 'contains = "plumber"', 'contains = "electrician"')
    edit(
        "errands.toml",
        '[[faults]]\nkind = "tool_error"\ncall = 3\n',
        '[[reply]]\ncontains = "done"\n[[sql]]\nquery = "SELECT count(*) FROM notes"\nreturns = 3',
    )
    line = command("regrade")
    assert (line["exit"], line["score"], line["earlier"]) == (0, 1, {"status": "failed", "score": 0})
    assert command("regrade")["earlier"]["score"] == 1
    assert (folder.load("errands", 1).status, [old.status for old in folder.earlier("errands", 1)]) == (
        "passed",
        ["failed"],
    )


def test_regrade_leaves_alone_what_it_cannot_judge(command):
    saved = Path("out/episodes/errands/1/result.json").read_bytes()
    edit("seed.json", "plants", "lawn")
    line = command("regrade")
    assert (line["exit"], line["score"]) == (3, None)
    assert "seed has changed" in line["reasons"][0]
    edit("errands.toml", "done = true", "dnoe = true")
    assert "no column 'dnoe'" in command("regrade")
    assert Path("out/episodes/errands/1/result.json").read_bytes() == saved


def test_the_demo_replays_and_regrades():
    assert mcpyard("demo", "--output", "out").returncode == 0
    assert mcpyard("new", "demo").returncode == 0  # A folder of the bundled task's name is not that task.
    assert mcpyard("replay", "out").stdout.startswith("SAME    demo")
    assert mcpyard("regrade", "out").stdout.startswith("PASSED demo: score 1, as before")


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [('contains = "plumber"', 'contains = "electrician"', 0), ("call = 3", "call = 4", 2)],
)
def test_a_regraded_run_can_be_resumed_only_if_the_agent_would_meet_the_same(command, old, new, status):
    edit("errands.toml", old, new)
    command("regrade")
    assert (
        mcpyard("run", "notes", "--agent", "script:s.json", "--output", "out", "--resume").returncode
        == status
    )


def test_a_masked_record_is_not_taken_for_what_happened():
    agent = agent_command("call('items_add_item', item='vercel-review-complete')")
    grants = ["--agent-env", "PLATFORM=vercel", "--sandbox", "process"]
    assert mcpyard("run", "demo", "--agent-cmd", agent, *grants, "--output", "out").returncode == 0
    assert mcpyard("replay", "out").stdout.startswith("SKIPPED demo")
    assert "is masked" in mcpyard("regrade", "out").stdout
    assert RunFolder(Path("out")).load("demo", 1).score == 1
    mcpyard("run", "demo", "--agent-cmd", "printenv PLATFORM", *grants, "--output", "said")
    assert "score 0, as before" in mcpyard("regrade", "said").stdout  # No check reads the reply.
