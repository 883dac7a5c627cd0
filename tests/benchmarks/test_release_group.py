"""The benchmarks' group that runs the last release, and how `make` installs that."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import PATIENCE, ROOT, need, need_bwrap

[RELEASE] = re.findall(r"^RELEASE := (\w+)$", (ROOT / "Makefile").read_text(), re.MULTILINE)
INSTALLED = ".peers/release/.installed"


def run(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, check=False, **options)


def install_release_here():
    shutil.copy(ROOT / "Makefile", "Makefile")
    return run("make", "--old-file", ".venv/.dependencies", INSTALLED)


def test_a_source_archive_is_told_that_it_has_no_history():
    done = install_release_here()
    assert done.returncode != 0
    assert "This folder is no git clone" in done.stderr
    assert not Path(".peers").exists()


def test_a_clone_without_the_release_is_told_how_to_get_it():
    run("git", "init")
    done = install_release_here()
    assert done.returncode != 0
    assert "git fetch --unshallow" in done.stderr
    assert not Path(".peers").exists()


@pytest.mark.e2e
def test_the_smoke_test_runs_both_programs_and_counts_their_mutants():
    if run("git", "cat-file", "-e", RELEASE, cwd=ROOT).returncode != 0:
        pytest.skip("this clone lacks the release's commit")  # Not even CI's clone is sure to have it.
    need((ROOT / INSTALLED).exists(), f"needs the release: run `make {INSTALLED}`")
    need_bwrap()

    done = run(sys.executable, ROOT / "benchmarks/run.py", "release", "--smoke")
    assert done.returncode == 0, done.stderr
    job, check = done.stdout.splitlines()[2:]
    assert job.startswith("| A saved job of 50 oracle episodes |")
    assert len(re.findall(r"with [1-9]\d+ mutants", check)) == 2
