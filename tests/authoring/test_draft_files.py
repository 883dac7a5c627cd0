"""`check --draft --write`, which adds a draft to its task's file."""

import json
import os
import tomllib
from pathlib import Path

import pytest

from mcpyard import InputError, Task, load_task
from mcpyard.authoring.checking import draft_tasks
from mcpyard.runner.sandboxes.choice import SandboxChoice

from checked_tasks import ADD_TWO, BOLT, FILE_TWO, ITEMS, written
from support import cli, json_lines

ROWS = [{"added": "items", "row": {"name": name}} for name in ("bolt", "pin")]
TABLES = """[[expect]]
added = "items"
row = { name = "bolt" }

[[expect]]
added = "items"
row = { name = "pin" }
"""


def write(file="t.toml"):
    return cli("check", "--draft", "--write", file)


def is_one_insertion(old, new):
    return any(new.startswith(old[:split]) and new.endswith(old[split:]) for split in range(len(old) + 1))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("bom", ["", "\ufeff"], ids=["plain", "BOM"])
def test_the_draft_follows_the_old_bytes_with_their_line_ends(line_end, bom):
    old = f"{bom}# Für später\n{ITEMS}{ADD_TWO}\n[limits]\ncalls = 9  # No final line end."
    Path("t.toml").write_bytes(old.replace("\n", line_end).encode())
    assert write().returncode == 0
    assert Path("t.toml").read_bytes() == f"{old}\n\n{TABLES}".replace("\n", line_end).encode()


def test_a_written_task_passes_check_and_is_not_written_again():
    assert write(written(FILE_TWO)).stdout.startswith("# Added to t.toml:\n[[expect]]")
    assert cli("check", "t.toml").returncode == 0

    text = Path("t.toml").read_text()
    [line] = json_lines(cli("check", "--draft", "--write", "--json", "t.toml").stdout)
    assert line == {"task": "t", "draft": "", "written": False}
    assert Path("t.toml").read_text() == text


@pytest.mark.parametrize(
    "by_hand",
    [
        '[[expect]]  # Mine.\nadded = "items"\nrow.name = "bolt"\n',
        f"expect = [{BOLT}]  # Mine.\n",
        f'# expect = [\ntags = ["expect = ["]\n"expect" = [  # Mine.\n  {BOLT},\n]\n',
        "expect = []\n",
    ],
    ids=["table", "inline", "decoys", "empty"],
)
def test_only_what_is_missing_is_added_to_expectations_written_by_hand(by_hand):
    old = ITEMS + ADD_TWO + by_hand
    assert write(written(old)).returncode == 0
    new = Path("t.toml").read_text()
    assert is_one_insertion(old, new)
    assert sorted(tomllib.loads(new)["expect"], key=str) == ROWS


@pytest.mark.parametrize("keys", [{}, {"expect": []}, {"expect": ROWS[1:]}], ids=["none", "empty", "one"])
def test_a_json_task_is_written_as_json(keys):
    task = keys | tomllib.loads(ITEMS + ADD_TWO)
    old = json.dumps(task, indent=2) + "\n"
    Path("t.json").write_text(old)
    assert write("t.json").returncode == 0
    new = Path("t.json").read_text()
    assert is_one_insertion(old, new)
    assert json.loads(new) == task | {"expect": ROWS}


def test_a_draft_refers_to_a_row_by_the_name_that_the_author_gave_it():
    ticket = '[[expect]]\nadded = "tickets"\nrow.title = "one"\n'
    refused = write(written(FILE_TWO + ticket))
    assert (refused.returncode, "Give it a `name`" in refused.stderr) == (2, True)

    assert write(written(f'{FILE_TWO}{ticket}name = "first"\n')).returncode == 0
    assert [each.refers_to for each in load_task("t.toml").expect] == [set(), {"first"}, set()]


def test_a_drafted_name_is_none_that_the_author_has_used():
    taken = '[[expect]]\nname = "tickets_1"\nadded = "tickets"\nrow.title = "two"\n'
    assert write(written(FILE_TWO + taken)).returncode == 0
    assert [each.name for each in load_task("t.toml").expect] == ["tickets_1", None, "tickets_2"]


def test_an_expectation_that_the_solution_misses_leaves_the_file_alone():
    old = ITEMS + ADD_TWO + '[[expect]]\nremoved = "items"\n'
    done = write(written(old))
    assert (done.returncode, Path("t.toml").read_text()) == (2, old)
    assert "t.toml:8: expect[1]: the solution doesn't meet this" in done.stderr


def test_a_link_stays_a_link_and_the_file_keeps_its_permissions():
    real = Path(written(ITEMS + ADD_TWO))
    real.chmod(0o640)
    Path("link.toml").symlink_to(real)
    assert write("link.toml").returncode == 0
    assert (Path("link.toml").is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert real.read_text().endswith(TABLES)


def test_a_write_that_fails_leaves_the_old_file(monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    done = write(written(ITEMS + ADD_TWO))
    assert (done.returncode, "No space left" in done.stderr) == (2, True)
    assert Path("t.toml").read_text() == ITEMS + ADD_TWO
    assert not list(Path().glob(".*.part"))


async def test_a_task_that_is_not_what_its_file_holds_is_refused():
    loaded = load_task(written(ITEMS + ADD_TWO))
    edited = f"{ITEMS}{ADD_TWO}# Edited meanwhile.\n"
    Path("t.toml").write_text(edited)

    for task, why in [(loaded, "has changed since"), (Task(**loaded.given_keys()), "no task file")]:
        with pytest.raises(InputError, match=why):
            await draft_tasks([task], SandboxChoice(), print, print, write=True)
    assert Path("t.toml").read_text() == edited


def test_write_without_draft_is_refused():
    done = cli("check", "--write", "tidy")
    assert (done.returncode, "--write goes with --draft" in done.stderr) == (2, True)
