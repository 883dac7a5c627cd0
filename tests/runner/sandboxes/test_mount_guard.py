"""An agent's mount is shown whole or refused, and a server's is covered."""

import json
import os
import py_compile
import shutil
from pathlib import Path

import pytest

from mcpyard import InputError, Result, load_task
from mcpyard.files import write_bytes, write_json
from mcpyard.reports.interop_results import InteropReport
from mcpyard.runner.sandboxes.host_files import paths_to_cover
from mcpyard.runner.sandboxes.mount_guard import MountGuard

from foreign_tasks import LEDGER, task_with
from support import ROOT, cli

TOML = 'prompt = "p"\nenvironment = "items"\nreply = [{ contains = "4711" }]\n'
TASK = {"prompt": "p", "environment": "items", "reply": [{"contains": "4711"}]}


def write(files):
    for name, text in files.items():
        write_bytes(Path(name), text.encode())


def refusal(*mounts, tasks=(), output=None):
    """Return why the mounts are refused, or "" if they aren't."""
    try:
        MountGuard(tasks, output).check([Path(mount).absolute() for mount in mounts])
    except InputError as error:
        return str(error)
    return ""


def covered(role, *mounts, tasks=()):
    shown = tuple(Path(mount).resolve() for mount in mounts)
    hidden = MountGuard(tasks).hidden_from(role, shown)
    return {str(path.relative_to(Path.cwd())) for path in paths_to_cover(shown, hidden)}


def test_the_refusal_comes_before_anything_runs_and_says_what_to_mount():
    write({"tasks/t.toml": TOML, "tasks/u.toml": TOML, "src/agent.sh": "touch ran"})
    done = cli("run", "tasks", "--name", "t", "--agent-cmd", "sh src/agent.sh", "--mount", ".")
    assert done.returncode == 2
    assert "tasks/t.toml (a file of a task that is loaded)" in done.stderr
    assert "as in --mount src." in done.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["src", "tasks"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.toml", TOML),
        ("t.toml.old", TOML),
        (".#t~", f"\ufeff{TOML}"),
        ("misspelt.toml", f"{TOML}expcet = 1"),
        ("inline.toml", '"prompt"="p"\n"environment"="shop.py"\n"solution_reply"="4711"'),
        ("t.json", json.dumps(TASK, indent=2)),
        ("t.jsonl.bak", f'{{"other": 1}}\nbroken\n{json.dumps(TASK | {"name": "t"})}\n'),
    ],
)
def test_another_task_is_found_at_any_depth_under_any_name(name, text):
    write({f"m/a/.b/node_modules/c/{name}": text})
    assert f"{name} (a task)" in refusal("m")


def test_innocent_and_awkward_files_are_shown():
    write(
        {
            "m/pyproject.toml": '[project]\nname = "agent"\n[tool.x]\nprompt = "p"\nenvironment = "e"',
            "m/settings.toml": 'prompt = "p"\nenvironment = "production"\nseed = 4',
            "m/data.jsonl": json.dumps({"prompt": "p", "environment": "e", "answer": "4", "reply": "r"}),
            "m/run.json": '{"tasks": []}',
            "m/tasks/notes.md": f"A task looks like this:\n{TOML}",
            "m/junit.xml": '<?xml version="1.0"?>\n<testsuites name="pytest"/>',
            "m/analyse.py": 'print(result["mcpyard_version"])',
            "m/deep.json": "[" * 100_000 + "prompt environment",
        }
    )
    os.mkfifo("m/task.toml")
    os.mkfifo("m/tasks/pyproject.toml")
    Path("m/loop").symlink_to("loop")
    Path("m/up").symlink_to(".")
    Path(os.fsdecode(b"m/\xff")).write_bytes(b"prompt environment \xff")
    assert refusal("m", tasks=[load_task("demo")], output=Path("out")) == ""


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_loaded_tasks_file_is_known_by_its_identity(link):
    write({"t.toml": f'{TOML}seed = "seed.json"', "seed.json": '{"items": ["nut"]}', "m/agent.py": ""})
    link(Path("seed.json").absolute(), "m/notes")
    assert "m/notes (a file of a task that is loaded)" in refusal("m", tasks=[load_task("t.toml")])


def test_the_bytecode_of_a_check_is_refused():
    check = 'python = [{ file = "checks.py", function = "right" }]'
    write({"t.toml": TOML + check, "answers.py": "A = 1", "checks.py": "import answers\ndef right(e): ..."})
    bytecode = py_compile.compile("answers.py")
    for mount in ("answers.py", "__pycache__", bytecode):
        assert "it is a file of a task that is loaded" in refusal(mount, tasks=[load_task("t.toml")])


def test_a_task_in_a_folder_that_cannot_be_listed_is_refused(monkeypatch):
    write({"m/closed/t.toml": TOML})
    task = load_task("m/closed/t.toml")
    listdir = os.listdir

    def closed_listdir(path):  # Root can list any folder.
        if path.endswith("closed"):
            raise PermissionError
        return listdir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", closed_listdir)
        assert refusal("m") == ""
        assert "m/closed/t.toml" in refusal("m", tasks=[task])


def test_an_output_that_does_not_exist_yet_is_refused_under_any_spelling():
    Path("m").mkdir()
    Path("link").symlink_to("m")
    assert "m/runs/first (the run's output)" in refusal("m", output=Path("link/runs/first"))
    assert refusal("m", output=Path("m/../first")) == ""


def test_a_servers_files_are_refused_unless_they_are_mounted_by_name():
    write({"shared/data/rows": "rows", "shared/notes": "notes", "copy/other": ""})
    os.link("shared/data/rows", "copy/rows")
    tasks = [task_with(LEDGER | {"mounts": ["ledger.py", "shared/data"]})]
    assert "shared/data (a file of a task's server)" in refusal("shared", tasks=tasks)
    assert "copy/rows (a file of a task's server)" in refusal("copy", tasks=tasks)
    assert refusal("shared", "shared/data", tasks=tasks) == refusal("shared/data/rows", tasks=tasks) == ""


def test_a_run_and_each_part_of_it_is_refused():
    shutil.copytree(ROOT / "tests/run_format_1", "m/a/b/run")
    write_json(Path("demo/objects/result.json"), Result(task="demo"))
    write_json(Path("interop/interop.json"), InteropReport())
    write({"printed/out.txt": json.dumps(Result(task="demo").line())})
    for mount in ("m", "demo", "interop", "printed", *Path("m/a/b/run").glob("episodes/**/*")):
        assert "part of a run" in refusal(mount), mount


def test_each_export_is_refused():
    shutil.copytree(ROOT / "tests/run_format_1", "run")
    cli("report", "run", "--csv", "csv/a", "--junit", "junit/a", "--sft", "sft/a")
    cli("view", "run", "--output", "page/a")
    cli("export", "harbor", "demo", "--output", "harbor")
    cli("export", "agentenv", "demo", "--output", "agentenv")
    parts = ("harbor/demo/solution/solve.py", "agentenv/agents/demo")
    for mount in ("csv", "junit", "sft", "page", "harbor", "agentenv", *parts):
        assert "an export" in refusal(mount), mount


def test_histories_and_copies_of_mcpyard_are_covered_wherever_they_lie():
    write(
        {
            "m/a/b/.git/t.toml": TOML,
            "m/bare/HEAD": "",
            "m/bare/refs/a": "",
            "m/bare/objects/a": "",
            "m/cache/x/mcpyard/__init__.py": "",
            "m/cache/x/mcpyard/env_server/t.toml": TOML,
            "m/checkout/pyproject.toml": '[project]\nname = "mcpyard"',
            "m/checkout/tasks/t.toml": TOML,
            "m/checkout/agent.py": "",
        }
    )
    assert refusal("m", tasks=[load_task("m/checkout/tasks/t.toml")]) == ""
    assert covered("agent", "m") == {"m/a/b/.git", "m/bare", "m/cache/x/mcpyard", "m/checkout/tasks"}


def test_a_servers_mount_is_covered_and_keeps_what_it_names():
    write({"a/b/c/other.toml": TOML, "named.toml": TOML, ".git/HEAD": "", "repo/.git/HEAD": ""})
    shutil.copytree(ROOT / "tests/run_format_1/episodes", "a/run/episodes")
    shutil.copy(ROOT / "tests/run_format_1/run.json", "a/run")
    tasks = [task_with(LEDGER | {"mounts": [".", "named.toml"]})]
    os.link("t.json", "a/link")
    expected = {"t.json", "a/link", "a/b/c/other.toml", "a/run/episodes", "a/run/run.json", ".git"}
    assert covered("server", ".", "named.toml", tasks=tasks) == expected


def test_thousands_of_tasks_in_a_servers_mount_take_one_cover():
    write({f"m/many/{number}.toml": TOML for number in range(200)})
    assert covered("server", "m") == {"m/many"}


@pytest.mark.parametrize("role", ["agent", "server", "environment"])
def test_a_loaded_task_is_covered_in_a_folder_that_every_sandbox_shows(role):
    write({"usr/share/t.toml": TOML})
    hidden = MountGuard([load_task("usr/share/t.toml")]).hidden_from(role, ())
    assert paths_to_cover([Path("usr").absolute()], hidden) == [Path("usr/share/t.toml").absolute()]
