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
