"""The wheel on each later Python that pyproject.toml names. All other tests run on the oldest."""

import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from support import ROOT, agent_command, json_lines, need, need_bwrap, peer

_, *LATER_VERSIONS = re.findall(r"Python :: (3\.\d+)", (ROOT / "pyproject.toml").read_text())
UV = Path(sys.executable).with_name("uv")


def output(*argv):
    """Return what a program prints. A deprecation in our code fails it."""
    env = os.environ | {"PYTHONWARNINGS": "error::DeprecationWarning"}
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, env=env, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@cache
def fingerprints_on(python):
    return json.loads(output(python, ROOT / "tests/helpers/fingerprints.py", 2))


def install_wheel(sources, base_python):
    """Install the wheel in a new venv, with the tested versions of its dependencies. Return its `bin`."""
    build = ["wheel", "--quiet", "--no-deps", "--no-build-isolation", sources]
    subprocess.run([sys.executable, "-m", "pip", *build], check=True)
    output(UV, "venv", "--no-config", "--python", base_python, "venv")
    options = ["--no-config", "--python", "venv/bin/python", "-c", ROOT / "constraints.txt"]
    output(UV, "pip", "install", *options, *Path().glob("*.whl"))
    return Path("venv/bin").absolute()


@pytest.mark.e2e
@pytest.mark.parametrize("version", LATER_VERSIONS)
def test_the_wheel_works_and_gives_the_same_hashes_and_scores(version, sources, monkeypatch):
    need_bwrap()
    need(os.environ.get("MCPYARD_TEST_EVERYTHING"), "needs a package index: set MCPYARD_TEST_EVERYTHING=1")
    programs = install_wheel(sources, peer(f"python{version}") / "python")
    mcpyard = programs / "mcpyard"
    assert output(programs / "python", "--version").startswith(f"Python {version}.")
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)

    assert output(mcpyard, "demo", "--sandbox", "bwrap").endswith("PASSED: score 1\n")

    output(mcpyard, "new", "notes")
    assert "PASSED errands" in output(mcpyard, "check", "notes", "--jobs", 2)

    expected = fingerprints_on(sys.executable)
    agent = agent_command("call('items_add_item', item=PROMPT); print(json.dumps(call('list_items')))")
    lines = json_lines(output(mcpyard, "run", "demo", "--agent-cmd", agent, "--attempts", 2, "--json"))
    assert [line["state_hash"] for line in lines] == [expected["demo"]["hashes"][1]] * 2

    assert fingerprints_on(programs / "python") == expected
