"""A task whose state must end as its solution's does."""

import json
import pickle
from pathlib import Path

import pytest

from mcpyard import Episode, InputError, Task, YardError, load_task
from mcpyard.authoring.checking import check_tasks
from mcpyard.runner.sandboxes.choice import SandboxChoice

from support import json_lines, mcpyard

DESK = '''
from datetime import timedelta
from mcpyard import Context, Environment

env = Environment("desk", schema="""
CREATE TABLE tickets (id INTEGER PRIMARY KEY, title TEXT, code TEXT, due TEXT, at DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE notes (id TEXT PRIMARY KEY, ticket INTEGER, text TEXT)
""")

@env.tool
def file(ctx: Context, title: str, minutes: int = 30) -> int:
    """File a ticket."""
    due = ctx.now + timedelta(minutes=minutes)
    return ctx.insert("tickets", title=title, code=ctx.new_id(), due=due.isoformat())["id"]

@env.tool
def note(ctx: Context, ticket: int, text: str) -> str:
    """Add a note to a ticket."""
    return ctx.insert("notes", id=ctx.new_id(), ticket=ticket, text=f"{ctx.now:%X} {text}")["id"]

@env.tool
def drop(ctx: Context, ticket: int) -> int:
    """Remove a ticket."""
    return ctx.execute("DELETE FROM tickets WHERE id = ?", ticket)
'''
SOLUTION = [
    {"tool": "file", "arguments": {"title": "lamp"}, "save": "lamp"},
    {"tool": "file", "arguments": {"title": "door"}},
    {"tool": "note", "arguments": {"ticket": {"$from": "lamp.result"}, "text": "urgent"}},
]
KEYS = {"prompt": "p", "environment": "desk.py", "expect_solution": True, "solution": SOLUTION}


@pytest.fixture(autouse=True)
def _desk():
    Path("desk.py").write_text(DESK)


def attempt(task=None, *, detours=0, minutes=30, noted="lamp", text="urgent"):
    """Return an episode that does the solution's work in another order, or nearly."""
    episode = Episode(task or Task(**KEYS))
    for _ in range(detours):
        episode.call("drop", ticket=episode.call("file", title="oops").data["result"])
    ids = {
        title: episode.call("file", title=title, minutes=minutes).data["result"] for title in ("door", "lamp")
    }
    if noted:
        episode.call("note", ticket=ids[noted], text=text)
    return episode


@pytest.mark.parametrize("detours", [0, 1, 2, 29, 98])
def test_another_order_with_detours_passes(detours):
    assert attempt(detours=detours).grade().reasons == []


@pytest.mark.parametrize(
    "mistake",
    [{"minutes": 31}, {"minutes": 29}, {"noted": "door"}, {"noted": None}, {"text": "not urgent"}],
    ids=str,
)
def test_another_state_fails_with_the_usual_reasons_and_diff(mistake):
    verdict = attempt(detours=1, **mistake).grade()
    assert verdict.score == 0
    assert verdict.reasons[0].startswith("Expected 1 row added to ")
    assert any(line.startswith("missing     + ") for line in verdict.diff)


def test_a_further_change_fails_unless_it_is_allowed():
    for allow, score in [([], 0), ([{"added": "tickets", "row": {"title": "extra"}}], 1)]:
        episode = attempt(Task(**KEYS, allow=allow))
        episode.call("file", title="extra")
        assert episode.grade().score == score


def test_each_row_and_each_other_check_earns_partial_credit():
    task = Task(**KEYS, partial_credit=True, reply=[{"contains": "done"}])
    assert attempt(task, noted=None).grade("done").score == 3 / 4
    assert attempt(task).grade("").score == 3 / 4
    assert pickle.loads(pickle.dumps(attempt(task))).grade("done").score == 1


def test_a_solution_that_fails_is_an_error():
    broken = [{"tool": "file", "arguments": {"title": 5}}]
    with pytest.raises(YardError, match="expects its solution's state, but the solution stopped: call 1"):
        Episode(Task(**KEYS | {"solution": broken})).grade()


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"solution": None}, "has no solution"),
        ({"expect": [{"added": "notes"}]}, "has `expect` too"),
        (
            {"environment": ["items", "desk.py"]},
            "only with a single native environment.*--draft --write",
        ),
    ],
)
def test_a_task_that_cannot_use_the_key_is_refused(keys, why):
    with pytest.raises(InputError, match=f"expect_solution: .*{why}"):
        Task(**KEYS | keys)


def test_the_key_changes_the_checksum_only_when_it_is_set():
    keys = {"prompt": "p", "environment": "items", "solution": []}
    assert Task(**keys).checksum == Task(**keys, expect_solution=False).checksum
    assert Task(**keys).checksum != Task(**keys, expect_solution=True).checksum


async def test_check_finds_no_hole():
    bundled = load_task("two-orders").model_copy(update={"expect": [], "accept": [], "expect_solution": True})
    for report in await check_tasks([Task(**KEYS), bundled], SandboxChoice(), print, lambda report: None):
        assert (report.status, [hole.what for hole in report.holes]) == ("passed", [])
        assert report.killed > 10
        assert report.reorderings > 0


@pytest.mark.e2e
def test_a_run_grades_by_the_solution_and_regrade_follows_an_edit():
    calls = [{"tool": call.tool, "arguments": call.arguments} for call in attempt(detours=3).calls]
    Path("agent.json").write_text(json.dumps({"calls": calls}))
    Path("t.json").write_text(json.dumps(KEYS))
    broken = [{"tool": "file", "arguments": {"title": 5}}]
    Path("u.json").write_text(json.dumps(KEYS | {"solution": broken}))

    options = ["--agent", "script:agent.json", "--sandbox", "process", "--json", "--output", "out"]
    lines = json_lines(mcpyard("run", "t.json", "u.json", *options).stdout)
    outcomes = {line["task"]: (line["status"], line["score"]) for line in lines}
    assert outcomes == {"t": ("passed", 1), "u": ("error", None)}

    Path("t.json").write_text(json.dumps(KEYS | {"solution": SOLUTION[:2]}))
    regraded = json_lines(mcpyard("regrade", "out", "--json").stdout)[0]
    assert regraded["status"] == "failed"
    assert regraded["reasons"][0].startswith("Unexpected: 1 row added to notes")
