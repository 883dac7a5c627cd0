"""Playing saved episodes again."""

from pathlib import Path

import pytest

from mcpyard import Episode

from saved_runs import edit, line_of, save_notes_run, save_notes_run_with_a_fault
from support import cli


def test_a_run_replays_from_its_own_task_and_can_be_frozen():
    save_notes_run()
    done = cli("replay", "out", "--freeze", "next.json")
    assert (done.returncode, done.stdout.split()[:2]) == (0, ["SAME", "errands"]), done.stderr
    Path("t.toml").write_text('prompt = "p"\nenvironment = "notes/notes.py"\nseed = "next.json"')
    assert [note["done"] for note in Episode("t.toml").state()["notes"]] == [0, 1, 0]
    assert Episode("t.toml").seed_hash[:16] in done.stdout


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("notes.py", '{"notes":', '{"found":', "Call 1, find_notes {}, is answered otherwise."),
        ("notes.py", "done = 1", "done = 2", 'Call 4, finish_note {"note_id": 2}, changes other rows.'),
        ("seed.json", "milk", "eggs", "The seed has changed"),
    ],
)
def test_replay_shows_the_first_difference(file, old, new, words):
    save_notes_run()
    edit(file, old, new)
    line = line_of("replay")
    assert (line["exit"], line["status"]) == (1, "differs")
    assert line["detail"].startswith(words)


def test_a_replay_that_fits_no_episode_is_refused():
    save_notes_run()
    done = cli("replay", "out", "--only", "errands/2")
    assert done.returncode == 2
    assert "0 episodes fit" in done.stderr


@pytest.mark.e2e
def test_a_call_that_a_fault_stopped_is_left_out_and_keeps_its_number():
    save_notes_run_with_a_fault()
    assert line_of("replay")["status"] == "same"
    edit("notes.py", "done = 1", "done = 2")
    assert line_of("replay")["detail"].startswith('Call 5, finish_note {"note_id": 2}, changes other rows.')
