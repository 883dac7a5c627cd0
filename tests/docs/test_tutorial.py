import os
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from doc_examples import run_examples
from support import PATIENCE, ROOT, cli, need, started


def test_new_makes_a_few_short_files_and_overwrites_none():
    assert cli("new", "a/b").returncode == 0
    files = {path: path.read_text() for path in Path("a/b").iterdir()}
    lines = {path.name: text.count("\n") for path, text in files.items()}
    assert lines.pop("note_families.py") <= 40
    assert lines.pop("AGENTS.md") <= 40
    assert len(lines) <= 5
    assert sum(lines.values()) <= 100
    assert cli("check", "a/b").returncode == 0
    Path("a/b/notes.py").write_text("mine")
    Path("a/b/seed.json").unlink()
    assert cli("new", "a/b").returncode == 2
    assert (Path("a/b/notes.py").read_text(), Path("a/b/seed.json").exists()) == ("mine", False)


@pytest.mark.e2e
def test_the_tutorial_works_with_the_installed_wheel(sources, tmp_path, monkeypatch):
    need(os.environ.get("MCPYARD_TEST_EVERYTHING"), "needs a package index: set MCPYARD_TEST_EVERYTHING=1")
    python, uv = [sys.executable, "-m"], Path(sys.executable).with_name("uv")
    subprocess.run([*python, "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", sources], check=True)
    subprocess.run([*python, "venv", "--without-pip", "venv"], check=True)
    install = ["install", "-q", "--no-config", "--compile-bytecode", "-p", "venv/bin/python"]
    subprocess.run(
        [uv, "pip", *install, "-c", ROOT / "constraints.txt", *Path().glob("*.whl"), "pytest"], check=True
    )
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    run_examples(ROOT / "docs/tutorial.md", tmp_path / "venv/bin")

    # The tutorial's next steps use more of the wheel's files.
    mcpyard = tmp_path / "venv/bin/mcpyard"
    subprocess.run([mcpyard, "check", "notes/note_families.py", "--sample", "1"], check=True)
    with started(mcpyard, "play", "notes/delegate.toml") as console:
        page = httpx2.get(console.stdout.readline().strip(), timeout=PATIENCE, trust_env=False)
    assert "Sam will water the plants" in page.text
