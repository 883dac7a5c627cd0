"""Statistics against worked examples, and the exports."""

import csv
import json
import random
from itertools import combinations
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpyard import Result
from mcpyard.cli.main import main
from mcpyard.reports.comparison import compare
from mcpyard.reports.intervals import sign_test, t_quantile, wilson
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.run_index import Summary
from mcpyard.reports.statistics import statistics

KINDS = {"P": ("passed", 1), "F": ("failed", 0), "H": ("failed", 0.5), "E": ("error", None)}
BLANK = Summary.of(Result(task=""))


def rows(*tasks):
    """A word for each task, and a letter for each of its attempts."""
    return [
        BLANK._replace(task=f"t{number}", attempt=attempt, status=KINDS[letter][0], score=KINDS[letter][1])
        for number, letters in enumerate(tasks)
        for attempt, letter in enumerate(letters, 1)
    ]


def near(value):
    return pytest.approx(value, abs=1e-4)


def test_the_formulas_match_the_tables():
    assert [t_quantile(n) for n in (1, 2, 3, 4, 9, 30, 1000)] == near(
        [12.7062, 4.3027, 3.1824, 2.7764, 2.2622, 2.0423, 1.9623]
    )
    assert wilson(81 / 263, 263) == near((0.2553, 0.3662))
    assert wilson(0, 20) == near((0, 0.1611))
    assert (sign_test(8, 2), sign_test(0, 0)) == (112 / 1024, 1)


def test_a_worked_example():
    numbers = statistics(rows("PPPP", "PPPF", "PPFF", "PFFF", "PPPF", "PPFF", "PPPF", "PPFF"))
    assert numbers.overall.score == 20 / 32
    assert numbers.pass_at_k == near([20 / 32, 42 / 48, 31 / 32, 1])
    assert numbers.pass_hat_k == near([20 / 32, 18 / 48, 7 / 32, 1 / 8])
    # The tasks' variance is 3/56, so n = (15/64) / (3/56/8) * (1.95996/2.36462)^2 = 24.046, of 32 episodes.
    assert numbers.overall.interval == near(wilson(0.625, 24.046))


def test_repeating_the_same_outcomes_does_not_narrow_the_interval():
    once = statistics(rows(*"PPPPPPPFFF")).overall.interval
    assert once == near((0.3968, 0.8922))
    assert statistics(rows(*(letter * 50 for letter in "PPPPPPPFFF"))).overall.interval == once


def test_a_task_that_was_graded_in_two_ways_is_named():
    first, *others = rows("PP", "PE")
    others[-1] = others[-1]._replace(task_checksum="an error has no verdict")
    assert statistics([first._replace(task_checksum="regraded"), *others]).mixed == ["t0"]


def test_errors_count_as_0_and_as_1_and_tasks_weigh_the_same():
    numbers = statistics(rows("PP", "HEEE", "EEEE"))
    assert (numbers.overall.score, numbers.overall.errors) == (0.375, 7)
    assert numbers.overall.score_range == near((0.375, 2.875 / 3))
    assert numbers.overall.interval == near((wilson(0.375, 3)[0], wilson(2.875 / 3, 3)[1]))
    assert numbers.pass_at_k == numbers.pass_hat_k == near([1 / 3, 1 / 3])

    only_errors = statistics(rows("E")).overall
    assert (only_errors.score, only_errors.score_range) == (None, (0, 1))


@given(st.text("PF", min_size=1, max_size=8))
def test_pass_at_k_is_the_share_of_all_subsets(letters):
    numbers = statistics(rows(letters))
    subsets = [list(combinations(letters, k)) for k in range(1, len(letters) + 1)]
    assert numbers.pass_at_k == near([fmean("P" in each for each in group) for group in subsets])
    assert numbers.pass_hat_k == near([fmean("F" not in each for each in group) for group in subsets])


@pytest.mark.parametrize(("alpha", "beta"), [(0.2, 0.2), (2, 0.3), (5, 5)])
def test_the_interval_covers_the_truth_as_often_as_it_says(alpha, beta):
    chance, covered = random.Random(1), 0
    for _ in range(400):
        rates = [chance.betavariate(alpha, beta) for _ in range(20)]
        run = rows(*(chance.choices("PF", [rate, 1 - rate], k=8) for rate in rates))
        low, high = statistics(run).overall.interval
        covered += low <= alpha / (alpha + beta) <= high
    assert 0.92 <= covered / 400 <= 0.995


def test_two_runs_are_compared_task_by_task():
    first, second = rows(*"FFFFFPPPPP", "", "P"), rows(*"PPPPPFPPPP", "P", "P")
    second[-1] = second[-1]._replace(task_checksum="another")
    found = compare(first, second)
    assert (found.mean, found.better, found.worse, found.p_value) == (0.4, 5, 1, 14 / 64)
    assert found.left_out == {"t10": "not graded in both runs", "t11": "the task has changed"}
    # With half a pair added to each cell: 4/12 ± 1.96 * sqrt(7 - 4^2/12) / 12.
    assert found.interval == near((-0.0555, 0.7221))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", "\r=1", " =1", 'a;=1;"=2', "a\n=1"])
def test_a_formula_in_the_csv_stays_text(text):
    RunFolder(Path("out")).save(Result(task="=task", status="failed", score=0, reply=text, reasons=[text]))
    assert main(["report", "out", "--csv", "out.csv"]) == 0
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
        assert (row["task"], row["reply"].replace("'", ""), row["score"]) == ("'=task", text, "0.0")
        for separator in ",;\t":
            file.seek(0)
            cells = [cell for line in csv.reader(file, delimiter=separator) for cell in line]
            assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]


def test_junit_tells_failures_from_errors_and_holds_any_text(capsys):
    for attempt, (status, score) in enumerate(KINDS.values(), 1):
        result = Result(task="a&b", attempt=attempt, status=status, score=score, reasons=["<\x1b]]>"])
        RunFolder(Path("out")).save(result)
    assert main(["report", "out", "out", "--junit", "out.xml", "--json"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["comparison"]["differences"] == {"a&b": -0.25}
    main(["report", "out", "--junit", "out.xml"])
    [suite] = ElementTree.parse("out.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert [[child.tag for child in case] for case in suite] == [[], ["failure"], ["failure"], ["error"]]
    assert (suite[0].get("name"), suite[3][0].text) == ("a&b", r"<\x1b]]>")
