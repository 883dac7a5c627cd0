"""Each way to install mcpyard gives sandboxes that run our code and hide our tasks."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from mcpyard.images.context import Recipe

from support import PATIENCE, ROOT, need, need_bwrap, peer

pytestmark = pytest.mark.e2e

UV = Path(sys.executable).with_name("uv")
INSTALLS = {
    "editable": ["--editable"],
    "strict editable": ["--config-settings=editable_mode=strict", "--editable"],
    "wheel on conda": [],
}
# It looks where Python's import system points, and in every folder that it is given.
FIND_TASKS = """
import importlib.util, json, pathlib, sys
folders = sys.argv[1:]
try:
    folders += importlib.util.find_spec("mcpyard.tasks").submodule_search_locations
except (ImportError, AttributeError):
    pass
files = [file for folder in folders for file in pathlib.Path(folder).rglob("demo.toml")]
print(json.dumps([str(file) for file in files if file.exists() and file.read_text()]))
"""


def run(*argv):
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # So that any bytecode is mcpyard's own doing.
    return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=5 * PATIENCE, check=False)


def output(*argv):
    done = run(*argv)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("install", INSTALLS)
def test_the_demo_passes_and_no_agent_finds_a_task(install, sources, tmp_path, monkeypatch):
    need_bwrap()
    need(os.environ.get("MCPYARD_TEST_EVERYTHING"), "needs a package index: set MCPYARD_TEST_EVERYTHING=1")
    base_python = peer("python3.11") / "python" if "conda" in install else sys.executable
    venv = tmp_path / "venv"
    python, mcpyard = venv / "bin/python", venv / "bin/mcpyard"
    output(UV, "venv", "--no-config", "--python", base_python, venv)
    options = ["--no-config", "--python", python, "-c", ROOT / "constraints.txt", *INSTALLS[install]]
    output(UV, "pip", "install", *options, sources)
    Path("empty").mkdir()
    monkeypatch.chdir("empty")

    assert output(mcpyard, "demo", "--sandbox", "bwrap").endswith("PASSED: score 1\n")
    assert list(venv.glob("lib/*/site-packages/mcp/__pycache__/*.pyc"))

    image_tag = "from mcpyard.images.context import Recipe; print(Recipe('environment', base='b').tag())"
    assert output(python, "-c", image_tag).strip() == Recipe("environment", base="b").tag()

    search = ["python3", "-c", FIND_TASKS, str(venv), str(sources)]
    assert json.loads(output(python, *search[1:3])), "outside a sandbox, the search must find a task"
    mounts = ["--mount", sources] if "editable" in install else []
    done = run(
        mcpyard, "run", "demo", "--agent-cmd", shlex.join(search), *mounts, "--sandbox", "bwrap", "--json"
    )
    assert json.loads(done.stdout)["reply"] == "[]"
