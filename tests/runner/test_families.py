"""Families and suites in whole commands."""

import json
import shutil
from pathlib import Path

import pytest

from mcpyard import load_tasks
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

from support import cli, json_lines
from written_families import only_in, task_line, write_families

pytestmark = pytest.mark.e2e
RUN = ("run", "--sandbox", "process", "--json")


@pytest.fixture
def _three_tasks_are_many(monkeypatch):
    monkeypatch.setattr("mcpyard.task_set.MAX_SMALL_SET", 2)


def statuses(done):
    return [line["status"] for line in json_lines(done.stdout)]


def test_instances_and_lines_are_run_resumed_replayed_and_regraded():
    Path("t.jsonl").write_text(task_line("line"))
    arguments = (write_families(), "t.jsonl", "count-copies-0002", "--output", "out")
    assert statuses(cli(*RUN, *arguments)) == ["passed"] * 5
    assert statuses(cli("replay", "out", "--json")) == ["same"] * 5

    shutil.rmtree("out/episodes/add-part-0003")
    write_families(more="pass")
    assert cli(*RUN, *arguments, "--resume").stderr.count("has changed") == 1  # The one that has not run.
    write_families()
    assert statuses(cli(*RUN, *arguments, "--resume")) == ["passed"]

    write_families(more="keys['expect'][0]['row']['name'] = 'other'")
    assert "add-part-0001 has changed" in cli(*RUN, *arguments, "--resume").stderr
    assert sorted(statuses(cli("regrade", "out", "--json"))) == ["failed"] * 3 + ["passed"] * 2


WRONG = {
    "seed": ("keys['seed'] = {'itmes': []}", "there is no table 'itmes'"),
    "name": ("keys['expect'][0]['added'] = 'itmes'", "there is no table 'itmes'"),
    "crash": ("1 / 0", "ZeroDivisionError"),
}


@pytest.mark.parametrize(("code", "words"), WRONG.values(), ids=WRONG)
def test_in_a_large_run_a_wrong_instance_is_an_error_that_can_be_mended(code, words, _three_tasks_are_many):
    arguments = (write_families(more=only_in("add-part-0002", code)), "--output", "out")
    done = cli(*RUN, *arguments)
    assert (done.returncode, statuses(done)) == (3, ["passed", "error", "passed"])
    wrong = json_lines(done.stdout)[1]
    assert wrong["score"] is None
    assert words in wrong["reasons"][0]

    write_families()
    assert statuses(cli(*RUN, *arguments, "--resume", "--retry-errors")) == ["passed"]


def test_a_large_run_refuses_a_misspelt_name_in_an_environment_that_has_not_started(_three_tasks_are_many):
    misspelt = "keys.update(environment='warehouse', seed={}, solution=[], expect=[{'added': 'odrers'}])"
    arguments = ("demo", write_families(more=misspelt), "--output", "out")
    done = cli(*RUN, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert "there is no table 'odrers'" in done.stderr


async def test_a_further_bundled_environment_starts_with_its_first_episode():
    tasks = load_tasks(["demo", "reprice"])
    async with Runtime(Providers.plain_processes()) as runtime:
        await runtime.prepare(tasks, seeds=False)
        assert len(runtime.sandboxes.entries) == 1
        async with runtime.episode(tasks[1]) as episode:
            await episode.play(tasks[1].script)
            assert (await episode.finish()).changes
        assert len(runtime.sandboxes.entries) == 2


def test_in_a_small_run_a_wrong_instance_is_refused_before_anything_runs():
    done = cli(*RUN, write_families(more=only_in("add-part-0003", WRONG["seed"][0])), "--output", "out")
    assert (done.returncode, done.stdout, Path("out").exists()) == (2, "", False)


def test_a_run_records_its_suite_and_a_comparison_says_when_that_differs():
    write_families(names=("one", "two"), count=2)
    for version in "12":
        splits = 'splits = { train = ["shop.py:one"], test = ["shop.py:two"] }'
        Path("suite.toml").write_text(f'suite = "shop"\nversion = "{version}"\n{splits}')
        assert statuses(cli(*RUN, ".", "--split", "test", "--output", version)) == ["passed"] * 2

    [suite] = json.loads(cli("report", "1", "--json").stdout)["suites"]
    assert f"Suite shop 1 (digest {suite['digest'][:12]}), split test" in cli("report", "1").stdout
    assert "digests differ" in cli("report", "1", "2").stdout
    assert "digests differ" not in cli("report", "1", "1").stdout


def test_check_takes_a_sample_of_each_family_to_its_workers():
    done = cli("check", write_families(names=("one", "two"), count=500), "--sample", 2, "--jobs", 2, "--json")
    assert statuses(done) == ["passed"] * 4


@pytest.mark.parametrize(
    ("top", "value"),
    [
        ("", "' '.join({str(number) for number in range(20)})"),
        ("import itertools; calls = itertools.count()", "str(next(calls))"),
    ],
    ids=["a set's order", "a global"],
)
def test_check_refuses_a_family_that_depends_on_more_than_its_name(top, value):
    done = cli("check", write_families(top=top, more=f"keys['prompt'] += {value}"))
    assert done.returncode == 2
    assert "is another task when it is made again" in done.stderr
