"""A run's folder, as the first release saved it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from mcpyard import InputError
from mcpyard.cli.main import main
from mcpyard.reports.run_folder import RunFolder

from support import ROOT


def indexed():
    with closing(sqlite3.connect("out/index.sqlite")) as index:
        return index.execute("SELECT task, attempt, status FROM episodes ORDER BY 1, 2").fetchall()


def test_no_export_replaces_a_part_of_the_record(format_1, capsys):
    before = (plan := format_1.path / "run.json").read_bytes()
    assert main(["report", str(format_1.path), "--csv", str(plan)]) == 2
    assert "part of the run's record" in capsys.readouterr().err
    assert plan.read_bytes() == before


@pytest.fixture
def format_1():
    """Saved by the first release. Never change these files: each later release must read them."""
    return RunFolder.open(shutil.copytree(ROOT / "tests/run_format_1", Path("out")))


def test_a_format_1_folder_opens(format_1, capsys):
    demo, tidy = format_1.results()
    assert (demo.status, demo.tokens, demo.messages[0].requests[0].call) == (
        "passed",
        {"input": 200, "output": 14},
        1,
    )
    assert demo.calls[0].changes[0].after["name"] == "vercel-review-complete"
    assert (tidy.status, tidy.score, tidy.checks[0].passed) == ("failed", 0, False)
    assert [result.status for result in format_1.earlier("tidy", 1)] == ["error"]
    assert main(["report", "out", "--json", "--csv", "a.csv", "--junit", "a.xml"]) == 0
    assert json.loads(capsys.readouterr().out)["overall"]["score"] == 0.5
    assert main(["view", "out", "--output", "a.html"]) == 0


def test_an_episode_that_has_not_run_is_an_error_in_junit(format_1):
    Path("out/episodes/tidy/1/result.json").unlink()
    assert main(["report", "out", "--junit", "a.xml"]) == 0
    assert 'tests="2" failures="0" errors="1"' in Path("a.xml").read_text()


def test_the_index_follows_the_files(format_1):
    rows = format_1.summaries()
    Path("out/index.sqlite").write_bytes(b"not a database" * 99)
    assert format_1.summaries() == rows
    Path("out/episodes/tidy/1/result.json").unlink()
    assert format_1.summaries() == rows[:1]
    assert indexed() == [("demo", 1, "passed")]


def test_saved_results_reach_the_index_in_batches_and_when_it_closes(format_1, monkeypatch):
    monkeypatch.setattr("mcpyard.reports.run_index.BATCH_ROWS", 2)
    result = format_1.load("demo", 1)
    with RunFolder(Path("out")).locked() as folder:
        folder.summaries()
        for attempt in (2, 3, 4):
            folder.save(result.model_copy(update={"attempt": attempt}))
        assert len(indexed()) == 4
    assert len(indexed()) == 5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "Upgrade"),
        ("}", "", "is damaged"),
        ('"score": 1', '"score": 7', "is damaged: score"),
        ('"seconds":', '"seconds": NaN, "was":', "is damaged: seconds"),
        ('"messages": [', f'"messages": [{{"input_tokens": {2**63}}},', "is damaged: messages"),
        ('"demo"', '"../x"', "belongs elsewhere"),
    ],
)
def test_a_result_that_cannot_be_read_is_named(format_1, old, new, message):
    file = Path("out/episodes/demo/1/result.json")
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{file}.*{message}"):
        format_1.summaries()
