"""What is mounted for an agent's command without `--mount`."""

import json
import os
import shlex
import sys
import venv
from pathlib import Path

import pytest

from mcpyard.agent.command_files import CommandFiles
from mcpyard.files import write_bytes
from mcpyard.task_files import BUNDLED_TASKS

from places import on
from support import ROOT, cli, run_one

pytest_plugins = ["places"]


def files_of(command, has_image=False):
    return CommandFiles.of(shlex.split(command), has_image=has_image)


def mounted(command, has_image=False):
    return {os.path.relpath(path) for path in files_of(command, has_image).mounts}


def make(*names, text="", mode=0o755):
    for name in names:
        write_bytes(Path(name), text.encode())
        Path(name).chmod(mode)


def test_named_files_are_mounted_but_no_folder_or_private_file():
    make("agent.py", "conf.json", "data/a", ".env", ".aws/credentials", "unnamed")
    make("key", mode=0o600)
    Path("link").symlink_to(".env")
    command = f"python agent.py --conf=conf.json data .env .aws/credentials key link /etc/passwd {'x' * 9999}"
    umask = os.umask(0o022)
    try:
        assert mounted(command) == {"agent.py", "conf.json"}
        assert files_of(command).left_out == ["data", ".env", ".aws/credentials", "key", "link"]
    finally:
        os.umask(umask)


def test_a_program_brings_its_venv_and_that_venvs_python_but_no_other_neighbours(monkeypatch):
    make("base/bin/python3", "base/lib/python3.11/os.py", "base/secret", ".venv/bin/python", ".venv/lib/a")
    make(".venv/pyvenv.cfg", text=f"home = {Path.cwd()}/base/bin")
    make("bin/my-agent", text=f"#!{Path.cwd()}/.venv/bin/python")
    make("bin/other", "lib/other")
    python = {".venv/bin", ".venv/lib", ".venv/pyvenv.cfg", "base/bin", "base/lib"}
    assert mounted(".venv/bin/python") == mounted("env A=1 .venv/bin/python") == python
    assert mounted("bin/my-agent") == {"bin/my-agent", *python}

    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    assert files_of("my-agent").argv == [str(Path("bin/my-agent").absolute())]
    assert files_of("my-agent", has_image=True).argv == ["my-agent"]


def test_the_systems_and_an_images_own_files_are_not_mounted():
    make("agent.py", "app")
    assert mounted("/bin/sh /usr/bin/env") == set()
    assert len(files_of("/bin/sh").system_hashes()) == 1
    assert mounted(f"{Path.cwd()}/app agent.py", has_image=True) == {"agent.py"}


def test_a_file_above_the_working_folder_is_named_in_full(monkeypatch):
    make("agent.py", "work/a")
    agent = str(Path("agent.py").absolute())
    monkeypatch.chdir("work")
    assert files_of("python ../agent.py --from=../agent.py").argv == ["python", agent, f"--from={agent}"]


def test_a_task_that_the_command_names_is_refused():
    Path("t.toml").write_text((BUNDLED_TASKS / "items/demo.toml").read_text())
    done = cli("run", "demo", "--agent-cmd", "cat t.toml")
    assert (done.returncode, "it is a task" in done.stderr) == (2, True)


@pytest.mark.e2e
@on("bwrap", "docker")
def test_a_venv_beside_the_tasks_works_at_the_first_try(here):
    if here.name == "docker" and sys.base_prefix.startswith("/usr"):
        pytest.skip("a container has its own /usr")
    venv.create(".venv", symlinks=True)
    [packages] = Path(".venv").glob("lib/*/site-packages")
    (packages / "toolkit.py").write_text((ROOT / "tests/helpers/agents/prelude.py").read_text())
    Path("agent.py").write_text(
        "from toolkit import *\ncall('items_add_item', item=PROMPT)\nprint(*sorted(os.listdir()))"
    )
    Path("t.toml").write_text((BUNDLED_TASKS / "items/demo.toml").read_text())
    make(".env")

    agent = ["--agent-cmd", ".venv/bin/python agent.py", "--sandbox", here.name]
    line = run_one("t.toml", *agent, "--output", "out", timeout=500)
    assert (line["status"], line["reply"]) == ("passed", ".venv agent.py")
    result = json.loads(Path("out/episodes/t/1/result.json").read_text())
    assert str(Path("agent.py").absolute()) in result["sandboxes"]["agent"]["mounts"]
