"""Turning a failure into an error raises no figure, apart from the high end of a range."""

import json
import random
from collections import Counter
from pathlib import Path

import apsw
import pytest

from mcpyard import Result, load_tasks
from mcpyard.cli.numbers import range_of
from mcpyard.cli.progress import RunningScore
from mcpyard.reports.comparison import compare
from mcpyard.reports.plan import Plan
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.run_index import Summary
from mcpyard.reports.statistics import statistics

from support import cli, json_lines

BLANK = Summary.of(Result(task=""))
ROUNDING = 1e-9
TRIALS = 600


def random_run(chance, tasks, attempts):
    """Return a run with at least one failure, and how many episodes each task lacks."""
    weights = [chance.random(), chance.random(), chance.random(), chance.choice([0, 0, 0.3])]
    unrun_share = chance.choice([0, 0, 0.3])
    rows = []
    unrun = Counter()
    for number in range(tasks):
        row = BLANK._replace(task=f"t{number}", task_checksum="edited" if chance.random() < 0.1 else "first")
        for _ in range(attempts):
            [score] = chance.choices([1, 0, chance.random(), None], weights)
            if not rows:
                score = chance.choice([0, 0.9])
            elif chance.random() < unrun_share:
                unrun[row.task] += 1
                continue
            rows.append(scored(row, score, {"safe": chance.choice([0, 1])} if number % 2 == 0 else {}))
    return rows, unrun


def scored(row, score, named_scores):
    if score is None:
        return row._replace(status="error", score=None, scores="{}")
    return row._replace(
        status="passed" if score == 1 else "failed", score=score, scores=json.dumps(named_scores)
    )


def with_more_errors(chance, rows, unrun):
    """Turn some failures into errors. The errors may also stop the job, so that later episodes never run."""
    failures = [index for index, row in enumerate(rows) if row.status == "failed"]
    voided = chance.sample(failures, chance.choice([1, chance.randint(1, len(failures))]))
    changed = [scored(row, None, {}) if index in voided else row for index, row in enumerate(rows)]

    end = chance.choice([len(rows), max(voided) + 1])
    return changed[:end], unrun + Counter(row.task for row in changed[end:])


def figures(numbers):
    """Return each figure that must not rise, by a name."""
    found = {}
    for name, tally in {"overall": numbers.overall, **numbers.tasks, **numbers.scores}.items():
        found[name, "range"] = tally.score_range[0]
        if tally.score is not None:
            found[name, "score"] = tally.score
            found[name, "interval"] = tally.interval[0]
    for name, tally in numbers.tasks.items():
        found[name, "share passed"] = tally.passed / tally.episodes
    found |= {("pass@", k): value for k, value in enumerate(numbers.pass_at_k)}
    found |= {("pass^", k): value for k, value in enumerate(numbers.pass_hat_k)}
    return found


def test_errors_raise_no_figure_of_a_run():
    chance = random.Random(1)
    for _ in range(TRIALS):
        run = random_run(chance, chance.randint(1, 8), chance.randint(1, 5))
        honest = statistics(*run)
        voided = statistics(*with_more_errors(chance, *run))

        before = figures(honest)
        after = figures(voided)
        for name in before.keys() & after.keys():
            assert after[name] <= before[name] + ROUNDING, (name, run)
        assert voided.overall.score_range[1] >= honest.overall.score_range[1] - ROUNDING


@pytest.mark.parametrize("side", [0, 1])
def test_errors_in_either_run_only_widen_a_comparison(side):
    chance = random.Random(side)
    for _ in range(TRIALS):
        size = (chance.randint(1, 12), chance.randint(1, 3))
        runs = [random_run(chance, *size), random_run(chance, *size)]
        honest = compare(runs[0][0], runs[1][0], runs[0][1], runs[1][1])
        runs[side] = with_more_errors(chance, *runs[side])
        voided = compare(runs[0][0], runs[1][0], runs[0][1], runs[1][1])

        assert voided.differences.keys() >= honest.differences.keys()
        for name, difference in honest.differences.items():
            assert voided.differences[name] <= difference + ROUNDING
        assert voided.better <= honest.better
        assert voided.worse >= honest.worse
        assert voided.p_value >= honest.p_value
        if honest.mean is not None:
            assert voided.mean <= honest.mean + ROUNDING
            for wide, narrow in (voided.mean_range, honest.mean_range), (voided.interval, honest.interval):
                assert wide[0] <= narrow[0] + ROUNDING
                assert wide[1] >= narrow[1] - ROUNDING


def test_the_live_bar_shows_the_range_of_the_episodes_so_far():
    rows, _ = random_run(random.Random(2), 7, 3)
    rows[4] = scored(rows[4], None, {})
    running = RunningScore()
    for count, row in enumerate(rows, 1):
        running.add(row.task, row.score)
        overall = statistics(rows[:count]).overall
        assert running.describe().startswith(f"score {range_of(overall.score_range)}, {overall.errors} error")


def save(name, *scores, **fields):
    """Save attempts at the demo task."""
    for attempt, score in enumerate(scores, 1):
        status = {1: "passed", 0: "failed", None: "error"}[score]
        RunFolder(Path(name)).save(Result(task="demo", attempt=attempt, status=status, score=score, **fields))


def test_the_report_and_the_comparison_lead_with_the_range():
    save("before", 1, 0, 0, 0)
    save("after", 1, 1, 0, None)
    lines = cli("report", "after").stdout.splitlines()
    assert lines[1].startswith("Score 0.500 to 0.750 (95% interval ")
    assert lines[3] == "At least pass@1 0.500, pass@4 1.000, pass^4 0.000"
    assert lines[-1].split()[:9] == ["demo", "0.500", "to", "0.750", "0.15", "to", "0.95", "2/4", "1"]
    assert "\nDifference +0.250 to +0.500 (" in cli("report", "before", "after").stdout

    before, after, last = json_lines(cli("report", "before", "after", "--json").stdout)
    assert before["score_range"] == [0.25, 0.25]
    assert after["score_range"] == after["overall"]["score_range"] == after["tasks"]["demo"]["score_range"]
    assert after["score_range"] == [0.5, 0.75]
    assert last["comparison"]["mean_range"] == [0.25, 0.5]


@pytest.mark.parametrize(("second", "expected"), [(0, [0.5, 0.5]), (None, [0.25, 1])])
def test_episodes_that_have_not_run_widen_only_a_run_with_errors(second, expected):
    save("out", 1, second)
    Path("out/run.json").write_text(Plan.of(load_tasks(["demo", "tidy"]), "nop", {}, 2).model_dump_json())
    [report] = json_lines(cli("report", "out", "--json").stdout)
    assert (report["missing"], report["score_range"]) == (2, expected)
    assert cli("report", "out", "out").returncode == 0


def test_refusals_are_grouped_shortened_and_inert():
    save("out", 0, 0, 0, service_refusal="HTTP 400:\n\x1b[2Jfiltered " + "x" * 900)
    save("out", 0, service_refusal="too long")
    lines = cli("report", "out").stdout.splitlines()
    assert lines[3].startswith("The model's service kept refusing 3 conversations")
    assert lines[4].startswith(r"  2 with: HTTP 400: \x1b[2Jfiltered xx") and lines[4].endswith("x…")
    assert lines[5] == "  1 with: too long"

    [report] = json_lines(cli("report", "out", "--json").stdout)
    assert report["overall"]["service_refusals"] == 3
    assert [(len(group["words"]), group["episodes"]) for group in report["refusals"]] == [(200, 2), (8, 1)]


def test_an_index_without_the_refusals_column_is_rebuilt():
    save("out", 0, service_refusal="too long")
    RunFolder(Path("out")).summaries()  # This writes the index.
    index = apsw.Connection("out/index.sqlite")
    index.execute("ALTER TABLE episodes DROP COLUMN service_refusal")
    index.close()
    assert [row.service_refusal for row in RunFolder(Path("out")).summaries()] == ["too long"]
