"""`mcpyard new`."""

from pathlib import Path

from support import cli


def test_the_scaffold_passes_check():
    done = cli("new", "notes")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Wrote notes/errands.toml")
    assert cli("check", "notes").returncode == 0


def test_nothing_is_written_if_one_file_exists():
    Path("notes").mkdir()
    Path("notes/seed.json").write_text("mine")
    done = cli("new", "notes")
    assert (done.returncode, done.stderr) == (2, "notes/seed.json: already exists. Name another folder.\n")
    assert [file.read_text() for file in Path("notes").iterdir()] == ["mine"]


def test_its_family_passes_check_and_a_projects_own_guide_is_kept():
    Path("AGENTS.md").write_text("mine")
    assert cli("new", ".").returncode == 0
    assert Path("AGENTS.md").read_text() == "mine"
    assert cli("check", "note_families.py", "--sample", 2).stdout.count("PASSED") == 2
