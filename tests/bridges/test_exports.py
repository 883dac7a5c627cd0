"""What an export holds and refuses. test_exports_peers.py runs exports under the other harnesses."""

import os
from pathlib import Path

import pytest

from mcpyard import Episode, Task, load_task
from mcpyard.bridges.exports.formats import export_tasks
from mcpyard.bridges.exports.harbor_sidecar import read_reply

from exported_tasks import TASK, exported
from support import cli


@pytest.mark.parametrize(
    ("kind", "old", "new", "words"),
    [
        ("harbor", '"items"\n', '"itms"\n', "Did you mean 'items'?"),
        ("harbor", "{ name =", "{ nme =", "Did you mean 'name'?"),
        ("harbor", '{ item = "bolt" }', "{}", "call 1 (items_add_item) failed"),
        ("agentenv", "tools =", 'faults = [{ kind = "cut" }]\ntools =', "Export to Harbor"),
    ],
)
def test_a_task_that_would_not_work_there_is_refused(kind, old, new, words):
    done = exported(kind, TASK.replace(old, new))
    assert (done.returncode, words in done.stderr, Path("out").exists()) == (2, True, False), done.stderr


def test_only_agentenvs_images_say_that_their_network_is_private():
    export_tasks("agentenv", [load_task("tidy")], Path("agentenv"))
    export_tasks("harbor", [load_task("tidy")], Path("harbor"))
    private = [
        str(file.parent)
        for file in sorted(Path().rglob("Dockerfile"))
        if "\nENV MCPYARD_PRIVATE_NETWORK=1\n" in file.read_text()
    ]
    assert private == ["agentenv/agents/tidy", "agentenv/envs/tidy"]


def test_a_seed_and_an_environment_behind_links_are_exported():
    Path("real").mkdir()
    Path("real/v2.json").write_text('{"items": ["nut"]}')
    Path("real/base.py").write_text("from mcpyard.env_server.bundled.items import env")
    Path("real/v2.py").write_text("from base import env")
    Path("stock.json").symlink_to("real/v2.json")
    Path("shop.py").symlink_to("real/v2.py")
    Path("t.toml").write_text('prompt = "p"\nenvironment = "shop.py"\nseed = "stock.json"')
    assert cli("export", "harbor", "t.toml", "--output", "out").returncode == 0
    [task] = Path("out").rglob("task/t.toml")
    assert Episode(task).state()["items"] == [{"id": 1, "name": "nut"}]


def test_an_agent_that_never_stops_calling_cannot_fill_an_exported_environment():
    episode = Episode("demo")
    replies = [episode.call("list_items", {}) for _ in range(episode.task.limits.calls + 50)]
    assert (len(episode.calls), replies[-1].failed) == (episode.task.limits.calls + 11, True)


def test_a_reply_is_read_only_from_a_plain_file():
    Path("plain").write_bytes(b"caf\xe9\n")
    Path("link").symlink_to("plain")
    os.mkfifo("pipe")
    assert [read_reply(Path(name)) for name in ("plain", "link", "pipe", "none", ".")] == [
        "caf\ufffd",
        *[""] * 4,
    ]


@pytest.mark.parametrize("kind", ["agentenv", "harbor"])
def test_a_task_made_in_memory_is_exported_with_its_files(kind):
    Path("stock.json").write_text('{"items": ["nut"]}')
    task = Task(
        name="made",
        prompt="Add a bolt.",
        environment="items",
        seed=Path("stock.json").absolute(),
        expect=[{"added": "items", "row": {"name": "bolt"}}],
        solution=[{"tool": "items_add_item", "arguments": {"item": "bolt"}}],
    )
    export_tasks(kind, [task], Path("out"))
    Path("stock.json").unlink()

    [file] = Path("out").rglob("task/made.json")
    assert load_task(file) == task
    episode = Episode(file)
    assert episode.grade(episode.play()).passed


@pytest.mark.parametrize("kind", ["agentenv", "harbor"])
def test_an_exported_task_still_expects_its_solutions_state(kind):
    task = load_task("tidy").model_copy(update={"expect": [], "expect_solution": True})
    export_tasks(kind, [task], Path("out"))

    [file] = Path("out").rglob("task/tidy.*")
    episode = Episode(file)
    assert not episode.grade().passed
    assert episode.grade(episode.play()).passed
