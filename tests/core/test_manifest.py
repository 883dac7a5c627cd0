"""One manifest lists a task's files."""

import os
from pathlib import Path

import pytest

from mcpyard import load_task, load_tasks

from tasks_with_files import write_tasks


@pytest.fixture(autouse=True)
def _tasks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tasks()


def names(paths):
    return sorted(os.path.relpath(path) for path in paths)


@pytest.mark.parametrize(
    ("name", "checksum", "setup_checksum"),
    [
        ("demo", "002f512b7a1c746e", "18b9e0c519af7b68"),
        ("tidy", "21599eb8d5a6e6f0", "bb6edbb953c88884"),
        ("replenish", "52ee4b492bf21c5b", "ecf1c51487a77583"),
        ("dearest-valve", "7d9dd470ed81d2b6", "952a8181f8aebab8"),
        ("tasks/own.toml", "a03d8878206b840b", "a310801a8253ab6b"),
        ("tasks/server.toml", "93c7d45660d3c802", "93c7d45660d3c802"),
    ],
)
def test_checksums_are_those_that_saved_runs_hold(name, checksum, setup_checksum):
    task = load_task(name)
    assert (task.checksum[:16], task.setup_checksum[:16]) == (checksum, setup_checksum)


def test_a_task_holds_what_it_imports_and_its_sandbox_gets_the_neighbours_too():
    manifest = load_task("tasks/own.toml").manifest
    assert names(manifest.files) == [
        "grading/checks.py",
        "grading/rules.py",
        "tasks/own.toml",
        "tasks/prices/__init__.py",
        "tasks/prices/rates.py",
        "tasks/rows/items.csv",
        "tasks/schema.sql",
        "tasks/shop.py",
    ]
    bytecode = ["grading/__pycache__", "tasks/__pycache__", "tasks/prices/__pycache__"]
    assert names(set(manifest.hidden) - set(manifest.files)) == bytecode
    assert "agent.py" in manifest.environments["shop.py"].sandbox_files()


def test_a_later_load_sees_edited_and_new_files():
    checksums = [load_task("tasks/own.toml").checksum]
    for name in ("prices/rates.py", "prices/new.py", "new.sql", "rows/items.csv", "rows/more.csv"):
        Path("tasks", name).write_text("name\nbolt\n")
        checksums.append(load_task("tasks/own.toml").checksum)
    assert len(set(checksums)) == len(checksums)


def test_a_folder_is_listed_no_more_often_for_more_tasks(monkeypatch):
    listed = []
    iterdir = Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda folder: listed.append(folder.name) or iterdir(folder))
    for number in range(30):
        Path(f"tasks/t{number}.toml").write_text('prompt = "p"\nenvironment = "shop.py"')

    for task in load_tasks(["tasks"]):
        assert task.checksum and task.setup_checksum and task.manifest.hidden
    assert listed.count("tasks") == 1
