"""A task is a value, however it was made."""

import copy
import pickle
import random
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pytest

from mcpyard import Episode, InputError, Task, load_task, load_tasks, run_job
from mcpyard.results import source_of
from mcpyard.task_files import BUNDLED_TASKS

BUNDLED_FILES = sorted(BUNDLED_TASKS.glob("*/*.toml"))
BOLT = {
    "name": "bolt",
    "prompt": "Add a bolt.",
    "environment": "items",
    "expect": [{"added": "items", "row": {"name": "bolt"}}],
    "solution": [{"tool": "items_add_item", "arguments": {"item": "bolt"}}],
}


def item_names(task):
    return [row["name"] for row in Episode(task).query("SELECT name FROM items")]


def test_a_task_made_in_memory_is_played_and_graded():
    episode = Episode(Task(**BOLT))
    assert not episode.grade().passed
    assert episode.grade(episode.play()).passed


@pytest.mark.e2e
def test_a_job_runs_a_task_made_in_memory_and_a_changed_copy():
    impossible = load_task("tidy").model_copy(update={"expect": [{"added": "items", "count": 9}]})
    results = run_job([Task(**BOLT), impossible]).results()
    assert {result.task: result.status for result in results} == {"bolt": "passed", "tidy": "failed"}


def test_each_bundled_task_equals_one_made_from_its_keys(monkeypatch):
    for file in BUNDLED_FILES:
        monkeypatch.chdir(file.parent)
        made = Task(name=file.stem, **tomllib.loads(file.read_text()))
        loaded = load_task(file)
        assert (made, hash(made), made.setup_checksum) == (loaded, hash(loaded), loaded.setup_checksum)
        assert made.model_copy() == loaded


@pytest.mark.parametrize("seed", range(40))
def test_a_copy_equals_a_task_made_afresh(seed):
    Path("stock.json").write_text('{"items": ["washer"]}')
    Path("checks.py").write_text("def fine(evidence): return True")
    choices = {
        "name": ["a", "b"],
        "prompt": ["One.", "Two."],
        "seed": [{}, {"items": ["nut"]}, {"items": ({"name": "anvil"},)}, "stock.json", Path("stock.json")],
        "clock": ["2027-01-01T00:00:00+02:00", datetime(2025, 5, 5, tzinfo=UTC)],
        "limits": [{"calls": 3}, {"seconds": 2}],
        "tools": [None, ["items_add_item"]],
        "faults": [[], [{"kind": "delay", "seconds": 2}]],
        "expect": [[], [{"removed": "items", "count": {"min": 2}, "where": {"name": {"not": "nut"}}}]],
        "reply": [[], [{"json": {"total": {"near": 1, "within": 0.5}}}]],
        "python": [[], [{"file": Path("checks.py").absolute(), "function": "fine"}]],
    }
    chance = random.Random(seed)
    keys = dict(BOLT)
    task = Task(**keys)
    for _ in range(4):
        assert task.checksum and task.setup_checksum and task.seed_name  # Fill the caches.
        update = {key: chance.choice(choices[key]) for key in chance.sample(sorted(choices), 3)}
        keys |= update
        task = task.model_copy(update=update)

        fresh = Task(**keys)
        assert task == fresh
        for fact in ("checksum", "setup_checksum", "seed_name", "files"):
            assert getattr(task, fact) == getattr(fresh, fact)
        assert task.model_dump() == fresh.model_dump()


def test_a_changed_copy_keeps_neither_the_seed_nor_the_checksum():
    tidy = load_task("tidy")
    assert item_names(tidy) == ["nut", "scrap"]
    assert item_names(tidy.model_copy(update={"seed": {"items": ["anvil"]}})) == ["anvil"]

    other = tidy.model_copy(update={"prompt": "Other.", "expect": []})
    assert other.checksum != tidy.checksum
    assert other != tidy


def test_a_copy_reads_its_files_again():
    Path("stock.json").write_text('{"items": ["nut"]}')
    task = Task(**BOLT, seed="stock.json")
    assert item_names(task) == ["nut"]
    Path("stock.json").write_text('{"items": ["anvil"]}')
    assert item_names(copy.copy(task)) == ["anvil"]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda task: pickle.loads(pickle.dumps(task))])
def test_a_clone_is_the_same_task_from_any_working_folder(clone, monkeypatch):
    Path("rows").mkdir()
    Path("rows/items.csv").write_text("name\nrivet\n")
    Path("t.toml").write_text('prompt = "p"\nenvironment = "items"\nseed = "rows"')
    tasks = [load_task("t.toml"), Task(**BOLT, seed=Path("rows"))]

    monkeypatch.chdir("rows")
    for task in tasks:
        assert clone(task) == task
        assert item_names(clone(task)) == ["rivet"]


def test_a_task_shares_nothing_with_the_values_that_it_was_made_from():
    seed = {"items": ["nut"]}
    task = Task(**BOLT, seed=seed)
    seed["items"].append("anvil")
    assert task.seed == {"items": ["nut"]}


def circular():
    table = {}
    table["items"] = [table, table]
    return table


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"promt": "p"}, "promt: unknown key. Did you mean 'prompt'?"),
        ({"environment": "itmes"}, "environment: there is no bundled environment 'itmes'"),
        ({"environment": Path("gone.py")}, "environment: there is no 'gone.py'"),
        ({"seed": "gone.json"}, "seed: there is no 'gone.json'"),
        ({"seed": {"items": [object()]}}, "seed: a value can't be stored"),
        ({"seed": circular()}, "seed: nested more than"),
        ({"seed": {"items": {"nut", "bolt"}}}, "seed.items: a set or an iterator"),
        ({"seed": "x" * 5000}, "'/"),
        ({"clock": "noon"}, "clock: 'noon' is not a time"),
        ({"clock": "2026-01-01T09:00:00"}, "clock: "),
        ({"limits": {"calls": -1}}, "limits.calls: -1 won't do"),
        ({"reply": [{"contains": "x", "weight": 2}]}, "reply[1].weight: the task is all or nothing"),
        ({"python": [{"file": "gone.py", "function": "f"}]}, "python[1].file: there is no 'gone.py'"),
        ({"solution_reply": {"$from": "x"}}, "solution_reply: no earlier call saves 'x'"),
    ],
)
def test_a_wrong_task_or_copy_is_refused_by_name_and_key(keys, words):
    with pytest.raises(InputError) as made:
        Task(**BOLT | keys)
    with pytest.raises(InputError) as copied:
        Task(**BOLT).model_copy(update=keys)
    assert str(made.value).startswith(f"task 'bolt': {words}")
    assert str(copied.value) == str(made.value)


def test_a_mistake_in_a_copys_seed_points_at_the_originals_seed():
    Path("t.toml").write_text('prompt = "p"\nenvironment = "items"\n\n[seed]\nitems = ["nut"]')
    update = {"seed": {"items": [{"nmae": "nut"}]}}
    with pytest.raises(InputError, match=r"^t\.toml:5: seed\.items\[1\]\.nmae"):
        Episode(load_task("t.toml").model_copy(update=update))
    with pytest.raises(InputError, match=r"^t\.toml:5: in its copy 'u': seed\.items\[1\]\.nmae"):
        Episode(load_task("t.toml").model_copy(update=update | {"name": "u"}))


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "a\nPASSED b", "\x1b[2J", "a\u2028b", "é" * 200, 7])
def test_a_name_can_neither_leave_its_folder_nor_forge_a_line(name):
    with pytest.raises(InputError, match=": name: ") as caught:
        Task(**BOLT | {"name": name})
    assert str(caught.value).isprintable()


@pytest.mark.parametrize("file", ["..toml", "...toml", "a\nPASSED b.toml"])
def test_a_files_name_is_held_to_the_same_rule(file):
    if Path(file).stem == file:
        pytest.skip("from Python 3.14 this name is all stem, and makes a harmless folder")
    Path(file).write_text('prompt = "p"\nenvironment = "items"')
    with pytest.raises(InputError, match="Rename the task") as caught:
        load_task(file)
    assert str(caught.value).isprintable()


def test_a_task_file_has_no_name_key():
    Path("t.toml").write_text('prompt = "p"\nenvironment = "items"\nname = "other"')
    with pytest.raises(InputError, match=r"t\.toml:3: name: a task file is named by its stem"):
        load_task("t.toml")
    assert "name" not in Task.model_json_schema()["properties"]


def test_load_tasks_keeps_the_order_and_refuses_two_tasks_of_one_name():
    bolt = Task(**BOLT)
    assert [task.name for task in load_tasks(["tidy", bolt, "demo", Task(**BOLT)])] == [
        "tidy",
        "bolt",
        "demo",
    ]
    with pytest.raises(InputError, match="same name"):
        load_tasks([bolt, bolt.model_copy(update={"prompt": "Other."})])
    with pytest.raises(InputError, match="same name"):
        load_tasks(["tidy", load_task("tidy").model_copy(update={"expect": []})])


def test_a_result_names_no_file_that_would_grade_differently():
    tidy = load_task("tidy")
    assert source_of(tidy) == source_of(tidy.model_copy(update={"faults": [{"kind": "cut"}]})) == "tidy"
    assert source_of(tidy.model_copy(update={"expect": []})) == source_of(Task(**BOLT)) == ""
