"""The cost of a long solution: a sample of its writes, each played from a fork."""

from mcpyard import Episode

from checked_tasks import checked, written
from support import cli, json_lines


def long_task(length, loose=None, more=""):
    expect = []
    solution = []
    for number in range(1, length + 1):
        row = "" if number == loose else f', row.name = "{number}"'
        expect.append(f'{{ added = "items"{row} }}')
        solution.append(f'{{ tool = "items_add_item", arguments.item = "{number}" }}')
    head = 'prompt = "Count."\nenvironment = "items"\ntools = ["items_add_item"]\n'
    return f"{head}expect = [{', '.join(expect)}]\nsolution = [{', '.join(solution)}]\n{more}"


async def test_the_calls_made_grow_in_step_with_the_solution(monkeypatch):
    made = []
    call = Episode.call
    monkeypatch.setattr(Episode, "call", lambda *arguments: made.append(1) or call(*arguments))

    await checked(long_task(15))
    short = len(made)
    await checked(long_task(60))
    assert len(made) - short < 6 * short  # In step is 4 times as many, and by the square is 16.


async def test_the_one_expectation_that_is_unlike_the_others_is_in_the_sample():
    report = await checked(long_task(30, loose=17))
    assert [hole.name for hole in report.holes] == ["argument:17.item"]


def test_the_report_says_that_it_sampled_and_is_the_same_each_time():
    accept = ", ".join(f'{{ hole = "drop:{number}", because = "x" }}' for number in range(1, 13))
    file = written(long_task(12, more=f"accept = [{accept}]"))
    done = cli("check", file)
    assert (done.returncode, cli("check", file).stdout) == (0, done.stdout)
    assert "Sampled 10 of the solution's 12 writes." in done.stdout

    [sampled] = json_lines(cli("check", file, "--json").stdout)
    [whole] = json_lines(cli("check", file, "--json", "--every-write").stdout)
    assert (sampled["sampled"], whole["sampled"]) == ({"writes": 10, "of": 12}, None)
    assert whole["killed"] > sampled["killed"]
