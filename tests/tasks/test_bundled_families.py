"""The families that come with mcpyard."""

import pytest

from mcpyard import TaskSet
from mcpyard.family_files import bundled_family_files
from mcpyard.task_sources import bundled_tasks

from support import cli, json_lines

SAMPLE = 3


def test_the_suite_holds_every_family_and_no_name_is_a_task_files():
    tasks = TaskSet("families")
    assert sorted(tasks.names) == sorted(TaskSet(bundled_family_files()).names)
    assert not {entry.family for entry in tasks.entries} & bundled_tasks().keys()


@pytest.mark.e2e
def test_a_seeded_sample_of_each_family_passes_check():
    done = cli("check", "families", "--sample", SAMPLE, "--json")
    lines = json_lines(done.stdout)
    assert [line for line in lines if line["status"] != "passed"] == []
    assert len(lines) == SAMPLE * len({entry.family for entry in TaskSet("families").entries}), done.stderr
