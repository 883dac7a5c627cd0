"""`--prices`, for `report` and the viewer."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from mcpyard.model_log import Message
from mcpyard.reports.cost import Prices
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.viewer.episode_data import detail
from mcpyard.results import Result

from support import cli

PRICES = """currency = "EUR"
[models."big-1.5"]
input = 2
output = 10
cached = 0.5
[models.small]
input = 1
output = 1
"""
MILLION = 1_000_000


def answer(model, read=MILLION, written=MILLION, **more):
    return Message(model=model, input_tokens=read, output_tokens=written, **more)


def result(task, *messages, day=2, **more):
    fields = {"status": "passed", "score": 1, "agent": "model:small"} | more
    return Result(task=task, messages=list(messages), started=datetime(2026, 1, day, tzinfo=UTC), **fields)


@pytest.fixture
def run():
    Path("prices.toml").write_text(PRICES)
    Path("out").mkdir()
    # 1 M of plain input, 2 M cached, 1 M written to the cache and 1 M of output: 2 + 1 + 2 + 10.
    cached = answer("big-1.5", 4 * MILLION, cached_tokens=2 * MILLION, cache_write_tokens=MILLION)
    with RunFolder(Path("out")).locked() as folder:
        folder.save(result("a", cached, answer("small")))
        folder.save(result("b", answer("")))
        folder.set_aside(result("b", answer("small"), day=1, status="error", score=None))
        folder.save(result("b", answer(""), repeated_tokens={"input": MILLION, "output": 0}))
    return folder


def test_each_kind_of_token_model_and_try_is_priced_once(run):
    line = json.loads(cli("report", "out", "--prices", "prices.toml", "--json").stdout)
    assert line["cost"] == {
        "currency": "EUR",
        "total": 22,
        "retries": 3,
        "per_episode": 9.5,
        "tasks": {"a": 17, "b": 2},
        "uncounted": 0,
    }
    shown = cli("report", "out", "--prices", "prices.toml").stdout
    assert "Cost: 22.00 EUR, of which 3.00 on retries. An episode costs 9.50" in shown
    assert re.search(r"^a .* 17\.00$", shown, re.MULTILINE)
    assert json.loads(cli("report", "out", "--json").stdout)["cost"] is None


def test_the_viewer_has_the_cost_of_the_run_and_of_each_episode(run):
    cli("view", "out", "--prices", "prices.toml", "--output", "page.html")
    assert '"currency":"EUR","total":22.0' in Path("page.html").read_text()
    assert detail(run.load("a", 1), Prices.read(Path("prices.toml")))["cost"] == 17


def test_answers_with_no_count_make_the_cost_a_lower_bound(run):
    with run.locked():
        run.save(result("c", answer("small", None, None)))
    assert "Cost: at least 22.00 EUR" in cli("report", "out", "--prices", "prices.toml").stdout


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("small", "tiny", "there is no price for 'small'"),
        ("cached", "cache", "prices.toml:5"),
        ("= 10", "= -10", "prices.toml:4"),
        ("= 10", '= "$10"', "prices.toml:4"),
        ('"big-1.5"', "big-1.5", "prices.toml:2"),
    ],
)
def test_a_mistake_in_the_prices_is_refused(run, old, new, error):
    Path("prices.toml").write_text(PRICES.replace(old, new))
    for command in (["report", "out"], ["view", "out", "--output", "page.html"]):
        done = cli(*command, "--prices", "prices.toml")
        assert done.returncode == 2 and error in done.stderr
