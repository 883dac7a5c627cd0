"""SQL and Python checks, which run outside the grader, and whose crashes an agent must not profit from."""

import itertools
import json
from contextlib import nullcontext
from pathlib import Path

import pytest
from deployments import item_store, plain_runtime

from mcpyard import Episode, InputError, YardError, load_task
from mcpyard.calls import Call
from mcpyard.env_server.sandboxed import SandboxedEnvironment
from mcpyard.env_server.sandboxed_state import SandboxedState
from mcpyard.gateway.exchange import Exchange

from support import cli, json_lines

TASK = """
prompt = "Add an item that holds JSON."
environment = "items"
expect = [{ added = "items" }]
solution = [{ tool = "items_add_item", arguments = { item = '{"size": 2}' } }]
"""
SQL = """sql = [{ query = "SELECT name ->> 'size' FROM items", returns = 2 }]"""
CHECKS = """
import json, os, re

def sized(evidence, rows):
    return json.loads(rows[0]["name"])["size"] == 2 or "the size is wrong"

def broken(evidence):
    return 1 / 0

def silent(evidence):
    pass

def slow(evidence):
    return not re.fullmatch("(x+x+)+y", evidence.changes[0].after["name"])

def picky(evidence):
    return not evidence.changes or 1 / 0

def dying(evidence):
    return evidence.changes[0].after["name"][0] != "x" or os._exit(1)

def flaky(evidence):
    first_time = not os.path.exists(evidence.changes[0].after["name"])
    open(evidence.changes[0].after["name"], "w").close()
    return not first_time or 1 / 0

def counting(evidence):
    with open("runs", "a") as runs:
        print(evidence.changes[0].after["name"], file=runs)
    return True

def meddling(evidence):
    evidence.changes[0].after.clear()
    return True
"""


def task(more, name="t", *, solved=True):
    Path("c.py").write_text(CHECKS)
    Path(f"{name}.toml").write_text((TASK if solved else TASK.partition("solution")[0]) + more)
    return f"{name}.toml"


def python(function):
    query = ', query = "SELECT * FROM items"' * (function == "sized")
    return f'python = [{{ file = "c.py", function = "{function}"{query} }}]'


def after_adding(file, item):
    episode = Episode(file)
    episode.call("items_add_item", item=item)
    return episode.grade()


@pytest.mark.parametrize(
    ("check", "wrong", "crash"),
    [(SQL, "it gave 3", "malformed JSON"), (python("sized"), "the size is wrong", "c.py:5: JSONDecodeError")],
)
def test_a_check_passes_or_fails_and_bad_data_only_fails(check, wrong, crash):
    file = task(check)
    assert after_adding(file, '{"size": 2}').passed
    assert wrong in after_adding(file, '{"size": 3}').reasons[0]
    verdict = after_adding(file, "{")
    assert verdict.score == 0
    assert crash in verdict.reasons[0]


@pytest.mark.parametrize(
    ("function", "words"), [("broken", "ZeroDivisionError"), ("silent", "returned None")]
)
def test_a_check_that_crashes_on_the_solution_is_an_error(function, words):
    with pytest.raises(YardError, match=words):
        after_adding(task(python(function)), "anything")


@pytest.mark.parametrize(
    ("function", "solved", "items", "score"),
    [
        ("sized", False, [], 0),
        ("sized", False, ["{", "{"], 0),
        ("broken", False, ["a"], None),
        ("broken", True, [], None),
        ("picky", True, ["a"], None),
        ("picky", True, ["a", "b"], None),
        ("picky", False, ["a"], 0),
        ("sized", True, [], 0),
        ("sized", False, ["{"], None),
    ],
)
def test_a_crash_is_an_error_only_if_the_check_crashed_when_it_was_tried(function, solved, items, score):
    episode = Episode(task(python(function), solved=solved))
    for item in items:
        episode.call("items_add_item", item=item)
    with pytest.raises(YardError, match="broken") if score is None else nullcontext():
        assert episode.grade().score == score


def test_a_crash_that_does_not_repeat_counts_for_nothing():
    assert after_adding(task(python("flaky")), "bolt").passed


def test_the_checks_are_tried_once_for_all_of_a_tasks_episodes():
    file = task(python("counting"))
    for item in ("a", "b"):
        after_adding(file, item)
    assert Path("runs").read_text().splitlines() == ['{"size": 2}', "a", "b"]


TWO_CALLS = """
solution = [
    { tool = "items_add_item", arguments.item = "a" },
    { tool = "items_add_item", arguments.item = "b" },
]
sql = [{ query = "SELECT json(iif(count(*) = 1, '{', 2)) FROM items", returns = "2" }]
"""
"""The query crashes on a list of one item, which is what half of the solution leaves."""


@pytest.mark.parametrize(
    ("owner", "method", "failing_use", "fault"),
    [
        (SandboxedEnvironment, "start", 1, YardError("HTTP 503")),
        (SandboxedState, "query", 1, YardError("HTTP 503")),
        (Exchange, "_send_upstream", 2, ConnectionResetError()),
    ],
    ids=["start", "check", "call"],
)
async def test_a_passing_fault_while_the_checks_are_tried_is_an_error_that_a_retry_mends(
    owner, method, failing_use, fault, monkeypatch
):
    loaded = load_task(task(TWO_CALLS, solved=False))
    original = getattr(owner, method)
    uses = itertools.count(1)

    def fail_once(self, *arguments):
        is_handshake = owner is Exchange and b"tools/call" not in self._request.body
        if not is_handshake and next(uses) == failing_use:
            raise fault
        return original(self, *arguments)

    async def attempt():
        episode = runtime.episode(loaded, deployment=store)
        try:
            async with episode:
                await episode.call("items_add_item", {"item": "only"})
                return await episode.finish()
        except YardError as error:
            return episode.error_result(error)

    async with item_store() as store, plain_runtime() as runtime:
        await store.prepare(loaded)
        monkeypatch.setattr(owner, method, fail_once)
        first = await attempt()
        second = await attempt()

    assert (first.status, first.score, first.retryable) == ("error", None, True)
    assert "broken" not in first.reasons[0]
    assert (second.status, second.score) == ("failed", 0)
    assert "malformed JSON" in second.reasons[0]


@pytest.mark.parametrize("times", [2, "2", "2.0", 2.0])
@pytest.mark.parametrize("wanted", ["2", "{ min = 2 }", "{ not = 1 }", "{ near = 2, within = 0.5 }"])
def test_a_call_check_reads_an_argument_as_the_tool_does(times, wanted):
    checks = f"[{{ arguments.times = {wanted} }}, {{ arguments.times = {wanted}, count = 0 }}]"
    episode = Episode(task(f"calls = {checks}"))
    assert len(episode.call("items_add_item", item="a", times=times).changes) == 2
    assert [check.passed for check in episode.grade().checks[-2:]] == [True, False]


def test_a_forbidden_call_cannot_hide_in_arguments_that_are_too_deep_to_record():
    episode = Episode(task('calls = [{ arguments.item = "a", count = 0 }]'))
    episode.calls.append(Call(1, "items_add_item", {"$omitted": {"bytes": 999}}))
    assert not episode.grade().checks[-1].passed


def test_a_weight_cannot_overflow_or_swamp_the_score():
    with pytest.raises(InputError, match="weight"):
        Episode(task("partial_credit = true\ncalls = [{ weight = 1e308 }]"))


def test_a_function_cannot_alter_the_evidence():
    assert '"bolt"' in after_adding(task(python("meddling")), "bolt").diff[0]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ('SELECT "nmae" FROM items', "no such column"),
        ("SELECT 1 FROM itmes", "no such table"),
        ("DELETE FROM items", "Only one SELECT"),
        ("SELECT 1; SELECT 2", "Only one SELECT"),
    ],
)
def test_a_wrong_query_is_refused_before_anything_runs(query, words):
    with pytest.raises(InputError, match=rf"t.toml:6: sql\[1\].query: .*{words}"):
        Episode(task(f"sql = [{{ query = '{query}', returns = 1 }}]"))


def test_columns_of_one_name_are_all_compared():
    file = task('sql = [{ query = "SELECT 1 AS n, 2 AS n -- two", rows = [[1, 2]] }]')
    assert after_adding(file, "x").passed


@pytest.mark.e2e
def test_in_a_run_only_a_broken_check_voids_an_episode():
    files = [task(SQL, "sql"), *(task(python(name), name) for name in ("sized", "broken", "slow", "dying"))]
    files.append(task(python("sized") + '\nreply = [{ contains = "done" }]', "unsolved", solved=False))
    Path("s.json").write_text(
        json.dumps({"calls": [{"tool": "items_add_item", "arguments": {"item": "x" * 99}}]})
    )
    done = cli("run", *files, "--agent", "script:s.json", "--json")
    lines = {line["task"]: line for line in json_lines(done.stdout)}
    assert {name: (line["status"], line["score"]) for name, line in lines.items()} == {
        "sql": ("failed", 0),
        "sized": ("failed", 0),
        "broken": ("error", None),
        "slow": ("failed", 0),
        "dying": ("failed", 0),
        "unsolved": ("failed", 0),
    }
    assert "TooSlow" in lines["slow"]["reasons"][0]
    assert "c.py:8: ZeroDivisionError" in lines["broken"]["reasons"][0]


@pytest.mark.e2e
def test_the_oracle_and_regrade_report_a_broken_check_with_or_without_a_solution():
    done = cli("run", task(python("broken")), "--output", "out", "--sandbox", "process")
    assert (done.returncode, "A check is broken" in done.stdout) == (3, True)
    assert cli("regrade", "out").returncode == 3

    # With no solution the agent still runs, so its calls are saved and can be graded again.
    Path("s.toml").write_text("calls" + TASK.partition("solution")[2])
    file = task(python("broken"), solved=False)
    done = cli("run", file, "--agent", "script:s.toml", "--output", "again", "--sandbox", "process")
    assert (done.returncode, "A check is broken" in done.stdout) == (3, True)
    assert cli("regrade", "again").returncode == 3
    task(python("sized"))
    assert cli("regrade", "again").stdout.startswith("PASSED t: score 1, was no score")
