"""Suites: splits, locks, and the places that they come from."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mcpyard import InputError, TaskSet

from support import cli, need
from written_families import task_line, write_families

SUITE = """\
suite = "shop"
version = "1.0"

[splits]
train = ["shop.py:one", "more.jsonl"]
test = ["shop.py:two", "tidy"]
"""


@pytest.fixture(autouse=True)
def _suite(_in_an_empty_folder):
    write_families("shop/shop.py", ("one", "two"), count=2, top="import words")
    Path("shop/words.py").touch()
    Path("shop/more.jsonl").write_text(task_line("line"))
    Path("shop/suite.toml").write_text(SUITE)


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new, 1))


def refusal(*arguments, **options):
    with pytest.raises(InputError) as caught:
        TaskSet(arguments, **options)
    return str(caught.value)


def digest(argument):
    return TaskSet(argument).suites[0].digest


def test_a_split_selects_its_tasks_and_the_others_stay_hidden():
    tasks = TaskSet("shop", split="test")
    assert tasks.names == ["two-0001", "two-0002", "tidy"]
    assert "line" in [task.name for task in tasks.to_hide]
    assert len(TaskSet("shop/suite.toml")) == 6
    assert refusal("shop", split="tset").endswith("has no split 'tset'. Did you mean 'test'?")
    assert refusal("demo", split="test").startswith("--split goes with a suite.")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"tidy"',
            '"shop.py:one-0002"',
            "shop/suite.toml:6: splits.test[2]: one is also in the split 'train'.",
        ),
        ('"tidy"', '"tidi"', "shop/suite.toml:6: splits.test[2]: tidi: no such task"),
        ('"tidy"', '"suite.toml"', "shop/suite.toml:6: splits.test[2]: 'suite.toml' is a suite"),
        ("[splits]", 'tasks = ["demo"]\n[splits]', "shop/suite.toml:1: give either `tasks` or `[splits]`."),
        ('suite = "shop"', "", "shop/suite.toml:1: suite: missing."),
        ('"1.0"', "1", "shop/suite.toml:2: version: 1 won't do."),
    ],
)
def test_a_wrong_suite_is_refused(old, new, message):
    edit("shop/suite.toml", old, new)
    assert refusal("shop").startswith(message)


def test_a_family_that_a_task_only_declares_is_kept_in_one_split_too():
    Path("shop/more.jsonl").write_text(task_line("line", family="two"))
    assert "two is also in the split 'train'" in refusal("shop")


def test_a_task_may_still_be_called_suite():
    Path("suite.toml").write_text('prompt = "p"\nenvironment = "items"')
    assert TaskSet(".").names == ["suite"]


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("more.jsonl", "Add bolt", "Add a bolt", "line"),
        ("words.py", "", "x = 1", "one, two"),
        ("suite.toml", '"1.0"', '"1.1"', "its name or version"),
        ("suite.toml", ', "tidy"', "", "tidy"),
    ],
)
def test_a_lock_refuses_a_changed_suite_until_it_is_renewed(file, old, new, named):
    unlocked = digest("shop")
    assert (
        cli("lock", "shop").stdout == f"Wrote shop/suite.lock: shop 1.0 (digest {unlocked[:12]}), 6 tasks\n"
    )
    assert digest("shop") == unlocked

    edit(f"shop/{file}", old, new)
    assert f"the suite has changed since it was locked: {named}." in refusal("shop")
    cli("lock", "shop/suite.toml")
    assert digest("shop") != unlocked


def test_a_damaged_lock_is_refused():
    Path("shop/suite.lock").write_text("<<<<<<<")
    assert refusal("shop").startswith("shop/suite.lock: not a suite's lock.")


def test_a_suite_comes_from_a_package_that_is_not_imported(monkeypatch):
    shutil.copytree("shop", "site/shop_tasks/suites")
    Path("site/shop_tasks/__init__.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(Path("site").absolute())
    assert digest("package:shop_tasks/suites") == digest("shop")
    assert "there is no package 'shop_taks'" in refusal("package:shop_taks")


@pytest.mark.parametrize(
    "statement",
    [
        "import own_tasks.words",
        "from own_tasks import words",
        "from own_tasks.words import WORD",
        "from own_tasks.suites.helper import WORD",
    ],
)
def test_what_a_family_imports_from_its_package_is_locked_and_hidden(monkeypatch, statement):
    package = Path("site/own_tasks").absolute()
    write_families(package / "suites/shop.py", top=statement)
    (package / "suites/suite.toml").write_text('suite = "shop"\nversion = "1"\ntasks = ["shop.py"]')
    (package / "suites/helper.py").write_text("from ..words import WORD")
    (package / "words.py").write_text("WORD = 'bolt'")
    (package / "agent.py").write_text("")
    monkeypatch.syspath_prepend(package.parent)
    for name in [name for name in sys.modules if name.startswith("own_tasks")]:
        monkeypatch.delitem(sys.modules, name)

    hidden = TaskSet("package:own_tasks/suites")[0].manifest.hidden
    assert package / "words.py" in hidden
    assert package / "agent.py" not in hidden

    cli("lock", package / "suites")
    edit(package / "words.py", "bolt", "nut")
    assert "has changed since it was locked: add-part." in refusal("package:own_tasks/suites")


def test_a_suite_comes_from_git_at_a_commit_and_is_fetched_once(monkeypatch):
    need(shutil.which("git"), "needs git")
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    shutil.copytree("shop", "repo/inside")
    git = ["git", "-C", "repo", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "One"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    edit("repo/inside/suite.toml", '"1.0"', '"2.0"')
    subprocess.run([*git, "commit", "-qam", "Two"], check=True)

    url = Path("repo").absolute().as_uri()
    assert "needs a URL and a commit" in refusal(f"git+{url}@main")
    assert "can't be fetched" in refusal(f"git+{url}@{'1' * 40}")
    assert digest(f"git+{url}@{commit}#inside") == digest("shop")
    assert [path.name for path in Path("cache/mcpyard/suites").glob("*/*")] == ["inside"]

    shutil.rmtree("repo")
    assert digest(f"git+{url}@{commit}#inside") == digest("shop")
