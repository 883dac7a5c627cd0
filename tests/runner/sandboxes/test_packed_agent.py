"""An agent reaches another machine as the same agent, or not at all."""

import os
import shutil
from pathlib import Path

import pytest

from mcpyard import InputError, load_task
from mcpyard.agent.command import CommandAgent, CommandOptions
from mcpyard.agent.scripted import ScriptedAgent
from mcpyard.errors import YardError
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers
from mcpyard.runner.sandboxes.mount_guard import MountGuard
from mcpyard.runner.sandboxes.packed_agent import PackedAgent


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    (folder / "lib/empty").mkdir(parents=True)
    monkeypatch.chdir(folder)
    for name in ("agent.sh", "lib/words.txt", "unmounted.txt"):
        Path(name).write_text(name)
    Path("agent.sh").chmod(0o755)
    Path("lib/link").symlink_to("./words.txt")
    return folder


def packed(command="./agent.sh", **options):
    agent = CommandAgent(command, CommandOptions(mounts=[Path("lib")], **options))
    return PackedAgent.pack(agent, MountGuard())


def unpacked(agent, home):
    return agent.unpack(str(home.with_name("nöde")), MountGuard())


def leave(home):
    os.chdir(home.parent)
    shutil.rmtree(home)


def test_a_machine_that_has_the_same_files_uses_its_own(home):
    unpacked(packed(), home)
    assert Path.cwd() == home


@pytest.mark.parametrize("there", ["missing", "stale"])
def test_any_other_gets_a_copy_of_what_is_mounted_and_no_more(there, home):
    agent = packed()
    if there == "missing":
        leave(home)
    else:
        Path("lib/words.txt").write_text("older")

    mounts = unpacked(agent, home).grants.mounts
    assert Path.cwd() != home
    assert mounts == (Path.cwd() / "lib", Path.cwd() / "agent.sh")
    assert sorted(map(str, Path().rglob("*"))) == [
        "agent.sh",
        "lib",
        "lib/empty",
        "lib/link",
        "lib/words.txt",
    ]
    assert Path("lib/link").read_text() == "lib/words.txt"
    assert os.access("agent.sh", os.X_OK)


def test_files_past_the_limit_are_not_sent(home, monkeypatch):
    monkeypatch.setattr("mcpyard.bundles.MAX_SENT_BYTES", 10)
    agent = packed()
    leave(home)
    with pytest.raises(YardError, match="can't be set up there: lib: can't be mounted"):
        unpacked(agent, home)


def test_a_file_that_is_named_by_its_full_path_must_be_there(home):
    agent = packed(f"cat {home}/agent.sh")
    leave(home)
    with pytest.raises(YardError, match="not the same there: mounts"):
        unpacked(agent, home)


@pytest.mark.parametrize("naming", ["link", "setting", "working folder", "command"])
def test_a_copy_is_refused_if_the_agent_would_look_for_it_at_the_original_path(naming, home):
    words = home / "lib/words.txt"
    if naming == "link":
        Path("lib/full").symlink_to(words)
        agent = packed()
    elif naming == "setting":
        agent = packed(settings=[f"WORDS={words}"])
    elif naming == "working folder":
        agent = packed(settings=[f"PYTHONPATH={home}:/opt"])
    else:
        agent = packed(f"sh -c 'cat {words}'")

    unpacked(agent, home)
    leave(home)
    with pytest.raises(YardError, match="by its full path"):
        unpacked(agent, home)


def test_a_folder_above_a_sent_one_may_not_be_named_by_its_full_path_either(home):
    options = CommandOptions(mounts=[Path("lib/words.txt")], settings=[f"LIB={home}/lib/"])
    agent = PackedAgent.pack(CommandAgent("./agent.sh", options), MountGuard())
    leave(home)
    with pytest.raises(YardError, match="lib by its full path"):
        unpacked(agent, home)


def test_a_full_path_that_only_begins_as_a_sent_one_does_is_allowed(home):
    agent = packed(settings=[f"VENV={home}/lib-venv"])
    leave(home)
    unpacked(agent, home)


def test_a_variable_that_is_missing_there_is_that_machines_fault(home, monkeypatch):
    monkeypatch.setenv("KEY", "a-made-up-key")
    agent = packed(variables=["KEY"])
    monkeypatch.delenv("KEY")
    with pytest.raises(YardError, match="there: --agent-env KEY: no such variable"):
        unpacked(agent, home)


@pytest.mark.e2e
async def test_a_scripts_mistake_is_named_where_its_file_is_missing(home):
    Path("script.toml").write_text('[[calls]]\ntool = "list_itmes"\n')
    agent = PackedAgent.pack(ScriptedAgent(Path("script.toml")), MountGuard())
    leave(home)
    async with Runtime(Providers.plain_processes()) as runtime:
        with pytest.raises(InputError, match=r"script\.toml:2: .*list_itmes"):
            await runtime.prepare([load_task("demo")], unpacked(agent, home))
