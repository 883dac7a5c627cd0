"""Intervals count a family as one sample."""

import random

import pytest

from mcpyard import Result
from mcpyard.reports.comparison import compare
from mcpyard.reports.intervals import wilson
from mcpyard.reports.run_index import Summary
from mcpyard.reports.statistics import statistics

BLANK = Summary.of(Result(task=""))


def run_of(*families):
    """Return an episode for each score, given a list of scores for each family."""
    rows = []
    for number, scores in enumerate(families):
        for index, score in enumerate(scores):
            status = {0: "failed", 1: "passed", None: "error"}[score]
            rows.append(
                BLANK._replace(task=f"f{number}-{index}", family=f"f{number}", status=status, score=score)
            )
    return rows


def test_more_instances_that_score_alike_make_no_interval_narrower():
    def intervals(count):
        before = run_of(*[[0] * count] * 4)
        after = run_of([1] * count, [1] * count, [1] * count, [0] * count)
        found = compare(before, after)
        return [*statistics(after).overall.interval, *found.interval, found.better, found.p_value]

    assert intervals(200) == pytest.approx(intervals(1))


def test_a_familys_own_interval_is_over_its_instances():
    numbers = statistics(run_of([1] * 30 + [0] * 10, [0]))
    assert numbers.families["f0"].interval == pytest.approx(wilson(0.75, 40))


def test_tasks_that_errors_kept_from_running_count_with_their_family():
    unrun = {f"f0-{index}": 1 for index in range(2, 50)}
    numbers = statistics(run_of([1, None]), unrun, dict.fromkeys(unrun, "f0"))
    assert numbers.overall.interval[0] == wilson(1 / 50, 1)[0]


def test_the_interval_covers_the_true_rate_when_families_differ_in_rate_and_size():
    chance = random.Random(0)
    covered = 0
    for _ in range(100):
        families = []
        for _ in range(12):
            rate = chance.betavariate(0.5, 0.5)
            families.append([int(chance.random() < rate) for _ in range(chance.choice([2, 15]))])
        low, high = statistics(run_of(*families)).overall.interval
        covered += low <= 0.5 <= high
    assert covered >= 92
