"""How reports count typed answers, and give each named score its rate."""

import csv
from pathlib import Path

from mcpyard import Result
from mcpyard.reports.run_folder import RunFolder

from support import cli, json_lines

RESULTS = [
    Result(task="a", attempt=1, status="passed", score=1, answer="right", scores={"safe": 1}),
    Result(task="a", attempt=2, status="failed", score=0, answer="missing", scores={"safe": 0}),
    Result(task="b", status="failed", score=0, answer="wrong", scores={"safe": 1, "brief": 0}),
    Result(task="b", attempt=2, status="error"),
    Result(task="c", status="passed", score=1),
]


def save_results():
    Path("out").mkdir()
    with RunFolder(Path("out")).locked() as folder:
        for result in RESULTS:
            folder.save(result)


def test_the_text_gives_each_rate_and_counts_bad_form_apart():
    save_results()
    lines = cli("report", "out").stdout.splitlines()
    assert lines[3].startswith("brief 0.000 to 0.500 (95% interval 0.000 to 0.945) on 1 task")
    assert lines[4].startswith("safe 0.500 to 0.750 (")
    assert lines[5] == "Answers: 1 right, 1 wrong, 1 missing, 0 malformed"


def test_the_json_and_the_csv_have_them_too():
    save_results()
    (report,) = json_lines(cli("report", "out", "--json", "--csv", "out.csv").stdout)
    safe = report["scores"]["safe"]
    assert (safe["score"], safe["tasks"], safe["episodes"]) == (0.5, 2, 3)
    assert report["tasks"]["a"]["answers"] == {"right": 1, "wrong": 0, "missing": 1, "malformed": 0}
    assert report["tasks"]["c"]["answers"] == {}

    header, *rows = csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert header[-4:] == ["reply", "answer", "scores.brief", "scores.safe"]
    assert [row[-3:] for row in rows[1:4]] == [["missing", "", "0.0"], ["wrong", "0.0", "1.0"], ["", "", ""]]
