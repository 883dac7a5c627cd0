"""The scripted agent, which has no timer of its own."""

import typing
from pathlib import Path

import pytest

from mcpyard import Task, run_job
from mcpyard.faults import Fault

pytestmark = pytest.mark.e2e

ADD = {"tool": "items_add_item", "arguments": {"item": "bolt", "idempotency_key": "k"}}


def task(name, fault, **more):
    solution = [ADD | {"may_fail": True}, ADD]
    return Task(
        name=name,
        prompt="p",
        environment="items",
        expect=[{"added": "items"}],
        faults=[fault],
        solution=solution,
        **more,
    )


def test_a_script_gets_past_every_kind_of_fault(monkeypatch):
    monkeypatch.setattr("mcpyard.gateway.faults.PATIENCE_SECONDS", 2)
    kinds = typing.get_args(Fault.model_fields["kind"].annotation)
    tasks = [task(kind, {"kind": kind}) for kind in kinds]
    results = {result.task: result for result in run_job(tasks, jobs=9, sandbox="process").results()}
    assert {name: result.status for name, result in results.items()} == dict.fromkeys(kinds, "passed")
    assert [call.outcome for call in results["hang"].calls] == ["unanswered", "ok"]
    assert [call.outcome for call in results["delay"].calls] == ["ok", "ok"]


def test_only_a_faults_delay_is_on_a_scripts_clock():
    tasks = [
        task("delayed", {"kind": "delay", "seconds": 25}, limits={"seconds": 0.5}),
        task("hurried", {"kind": "tool_error"}, limits={"seconds": 0.000001}),
    ]
    results = run_job(tasks, jobs=2, sandbox="process").results()
    assert [(result.status, result.ending) for result in results] == [
        ("failed", "timed_out"),
        ("passed", "replied"),
    ]


def test_a_script_that_was_stopped_or_cut_off_leaves_nothing_for_the_next():
    tasks = [
        task("a-stopped", {"kind": "delay", "seconds": 25}, limits={"seconds": 0.3}),
        task("b-cut", {"kind": "cut"}),
        task("c-refused", {"kind": "http_status"}),
    ]
    results = run_job(tasks, attempts=2, retries=0, sandbox="process").results()
    assert [[call.outcome for call in result.calls] for result in results] == [
        *[["unanswered"]] * 2,
        *[["unanswered", "ok"]] * 2,
        *[["protocol_error", "ok"]] * 2,
    ]


REGIONAL = """
from typing import Annotated

from pydantic import Field

from mcpyard import Context, Environment

env = Environment("regional", schema="CREATE TABLE visits (id INTEGER PRIMARY KEY) STRICT")


@env.tool
def visit(ctx: Context, region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    "Visit a region."
    return region
"""


def test_a_script_lists_the_tools_if_an_argument_must_go_in_a_header():
    Path("regional.py").write_text(REGIONAL)
    visit = {"tool": "visit", "arguments": {"region": "north"}}
    regional = Task(name="t", prompt="p", environment="regional.py", solution=[visit])
    [result] = run_job([regional], sandbox="process").results()
    assert result.listed_tools and [call.outcome for call in result.calls] == ["ok"]
