"""Finding a harness, plugging one in, and the ways in which one fails to start. None is a real one."""

import os
import pickle
import sys
import tomllib
from pathlib import Path

import pytest
from model_stand_in import says, stand_in

from mcpyard.agent.harnesses.codex import Codex
from mcpyard.agent.harnesses.harness import HarnessTurn
from mcpyard.agent.registry import named_agent
from mcpyard.errors import PermanentError
from mcpyard.reports.run_folder import RunFolder

from doc_examples import BLOCK
from support import ROOT, cli

TOOLLESS = f"""#!{sys.executable} -S
import json, os, sys, urllib.request
if "--version" not in sys.argv:
    body = {{"model": "m", "max_tokens": 9, "messages": [{{"role": "user", "content": sys.stdin.read()}}]}}
    headers = {{"anthropic-version": "2023-06-01", "content-type": "application/json"}}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
print("Done.")
"""


@pytest.fixture
def service(monkeypatch):
    with stand_in(lambda request: says("I have no tools.")) as service:
        for name, value in service.env.items():
            monkeypatch.setenv(name, value)
        yield service


@pytest.fixture
def manuals_plug_in(monkeypatch, tmp_path):
    """Install the manual's package for opencode, as far as Python can tell."""
    blocks = {
        Path(title).name: body for _, title, body in BLOCK.findall((ROOT / "docs/harnesses.md").read_text())
    }
    [(group, entries)] = tomllib.loads(blocks["pyproject.toml"])["project"]["entry-points"].items()
    metadata = tmp_path / "site/plug_in-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: plug-in\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        f"[{group}]\nopencode = {entries['opencode']}\nbroken = no:such"
    )
    (tmp_path / "site/mcpyard_opencode.py").write_text(blocks["mcpyard_opencode.py"])
    monkeypatch.syspath_prepend(tmp_path / "site")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("--agent codex", "needs a model"),
        ("--agent claude --model m", "--agent claude-code"),
        ("--agent opncode", "opencode"),
        ("--model m", "--model is for a harness"),
        ("--agent codex:m --model m", "--model is for a harness"),
        ("--agent-cmd true --model m", "--model is for a harness"),
        ("--agent codex --model m --max-turns 3", "are for a model"),
        ("--agent codex --model m", "Set OPENAI_API_KEY"),
        ("--agent claude-code --model m", "Set ANTHROPIC_API_KEY"),
        ("--agent broken --model m", "The harness broken can't be loaded"),
    ],
)
def test_options_that_cant_work_are_refused(options, error, manuals_plug_in):
    done = cli("run", "demo", *options.split())
    assert done.returncode == 2 and error in done.stderr


def test_a_harness_that_is_not_installed_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "`codex`, which is not on PATH" in cli("run", "demo", "--agent", "codex:m").stderr


@pytest.mark.parametrize("name", ["claude-code", "codex", "opencode"])
def test_no_test_finds_the_machines_own_copy_and_no_key_is_pickled(name, service, manuals_plug_in):
    agent = named_agent(f"{name}:m")
    assert agent.grants.mounts == ((ROOT / "tests/helpers/no_harnesses/claude").resolve(),)
    assert (agent.grants.hosts, agent.grants.env) == ((), {})
    assert service.key.encode() not in pickle.dumps(agent)
    assert pickle.loads(pickle.dumps(agent)).identity() == agent.identity()


@pytest.mark.parametrize("beside", ["node_modules", "node_modules/@openai/codex/node_modules"])
def test_codexs_native_program_is_found_behind_its_launcher(beside, tmp_path):
    package = tmp_path / beside / "@openai/codex-linux-x64/vendor/x86_64"
    (package / "bin").mkdir(parents=True)
    (package / "bin/codex").touch()
    (package / "codex-package.json").touch()
    launcher = tmp_path / "node_modules/@openai/codex/bin/codex.js"
    assert Codex().files(launcher) == [package / "bin/codex", package]
    assert Codex().files(tmp_path / "bin/codex") == [tmp_path / "bin/codex"]


@pytest.mark.parametrize("printed", ["", "A new version is out.\n{}", "[]", '{"models": ["a"]}'])
def test_a_codex_that_prints_no_catalog_is_an_error_that_says_so(printed):
    turn = HarnessTurn("m", True, "", "url", {}, "url", "/home", printed)
    with pytest.raises(PermanentError, match="printed no catalog"):
        Codex().launch(turn)


@pytest.mark.e2e
def test_a_program_that_fails_in_the_sandbox_is_an_error_with_its_words(service):
    cli("run", "demo", "--agent", "codex:m", "--sandbox", "process", "--output", "out")
    [result] = RunFolder.open(Path("out")).results()
    assert (result.status, result.retried) == ("error", [])
    assert "Tests may run only the harnesses in .peers" in result.reasons[0]


@pytest.mark.e2e
def test_a_harness_that_never_got_its_tools_is_an_error(service, manuals_plug_in, monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/opencode").write_text(TOOLLESS)
    (tmp_path / "bin/opencode").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    cli("run", "demo", "--agent", "opencode:m", "--sandbox", "process", "--retries", 1, "--output", "out")
    [result] = RunFolder.open(Path("out")).results()
    assert (result.status, len(result.retried), len(service.requests)) == ("error", 1, 2)
    assert "never got its tools" in result.reasons[0]
