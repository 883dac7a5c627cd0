"""Any task travels with its files, and stays the same task."""

import pickle
import shutil
from pathlib import Path

import pytest

from mcpyard import InputError, Task, load_task, load_tasks
from mcpyard.bundles import TaskBundle, at_original_paths, portable_task, with_unpacked_paths
from mcpyard.errors import Mistake
from mcpyard.files import write_bytes
from mcpyard.images.context import requirements_beside
from mcpyard.runner.sandboxes.mount_guard import MountGuard

from tasks_with_files import write_tasks


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    """Tasks of every origin, whose files are all under `home`."""
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    write_tasks()
    Path("clash.json").write_text('{"items": ["nut"]}')
    Path("link.py").symlink_to("grading/checks.py")

    own, server = load_tasks(["tasks"])
    check = {"file": "link.py", "function": "fine"}
    return [
        own,
        server,
        own.model_copy(update={"name": "copy", "seed": {"items": ["anvil"]}, "clock": "2030-01-01T00:00Z"}),
        load_task("low-stock-report"),
        load_task("tidy").model_copy(update={"expect": [{"added": "items", "row": {"name": {"not": "x"}}}]}),
        Task(name="made", prompt="p", environment=Path("tasks/shop.py").absolute(), python=[check]),
        Task(name="clash", prompt="p", environment="items", seed="clash.json"),
    ]


def facts(tasks):
    return [(task.name, task.checksum, task.setup_checksum) for task in tasks]


def leave_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(tmp_path / "home")


def test_a_bundle_gives_the_same_tasks_where_their_files_are_missing(tasks, tmp_path, monkeypatch):
    before = facts(tasks)
    sent = pickle.dumps(TaskBundle.pack(tasks))
    leave_home(tmp_path, monkeypatch)
    assert facts(pickle.loads(sent).unpack(str(tmp_path / "node"))) == before


def served(command, mounts):
    for name in ("server.py", "data/rows.csv", "node_modules/tool/index.js"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    server = {"command": command, "mounts": mounts, "state": {"files": "."}}
    return Task(name="served", prompt="p", environment=server)


def test_a_servers_own_files_are_sent_and_its_installation_is_looked_for_at_the_same_path(tmp_path):
    task = served(["node", "{here}/node_modules/tool/index.js", "{here}/server.py"], ["server.py", "data"])
    [copy] = TaskBundle.pack([task]).unpack(str(tmp_path / "node"))
    assert copy.checksum == task.checksum
    assert (copy.folder / "data/rows.csv").resolve().is_relative_to(tmp_path / "node")
    assert (copy.folder / "node_modules").readlink() == Path("node_modules").resolve()


def test_a_servers_large_folder_is_looked_for_at_the_same_path(tmp_path, monkeypatch):
    monkeypatch.setattr("mcpyard.bundles.MAX_SENT_BYTES", 10)
    [copy] = TaskBundle.pack([served(["sh"], ["data"])]).unpack(str(tmp_path / "node"))
    assert (copy.folder / "data").readlink() == Path("data").resolve()


def test_a_servers_folder_that_is_not_sent_must_have_the_same_data_there(tmp_path, monkeypatch):
    monkeypatch.setattr("mcpyard.bundles.MAX_SENT_BYTES", 10)
    bundle = TaskBundle.pack([served(["sh"], ["data"])])
    Path("data/rows.csv").write_text("older rows")
    with pytest.raises(InputError, match="data: a server needs it"):
        bundle.unpack(str(tmp_path / "node"))


def test_another_tasks_seed_stays_hidden_in_the_copy_of_a_servers_folder(tmp_path):
    root = str(tmp_path / "node")
    [copy] = TaskBundle.pack([served(["sh"], ["data"])]).unpack(root)
    guard = MountGuard([copy], hidden=with_unpacked_paths([Path("data/rows.csv").resolve()], root))
    assert copy.folder / "data/rows.csv" in guard.hidden_from("server", (copy.folder / "data",))


def test_an_environments_requirements_are_sent(tasks, tmp_path):
    Path("tasks/requirements.txt").write_text("pint==0.24\n")
    [copy] = TaskBundle.pack(tasks[:1]).unpack(str(tmp_path / "node"))
    assert requirements_beside(copy.environment_file) == ("pint==0.24",)


def test_a_server_that_would_find_only_a_part_of_its_folder_is_refused():
    with pytest.raises(InputError, match="the task's whole folder"):
        TaskBundle.pack([served(["sh"], ["."])])


def test_an_unpacked_tasks_error_names_the_original_file(tasks, tmp_path):
    root = str(tmp_path / "node")
    [task] = TaskBundle.pack(tasks[:1]).unpack(root)
    error = at_original_paths(task.error([Mistake(("seed",), "wrong.", "")]), root)
    assert isinstance(error, InputError)
    assert str(error) == f"{Path('tasks/own.toml').resolve()}:4: seed: wrong."


def test_a_portable_task_loads_as_the_same_task(tasks, tmp_path, monkeypatch):
    tasks = [task for task in tasks if task.own_environment]
    before = facts(tasks)
    portable = [portable_task(task) for task in tasks]
    leave_home(tmp_path, monkeypatch)

    loaded = []
    for number, (task_file, files) in enumerate(portable):
        for name, content in files.items():
            write_bytes(Path(f"image{number}", name), content)
        loaded.append(load_task(Path(f"image{number}", task_file)))
    assert facts(loaded) == before
    assert [task_file for task_file, _ in portable[:2]] == ["tasks/own.toml", "tasks/copy.json"]
