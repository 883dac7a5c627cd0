"""The scripted agent, which has no timer of its own."""

import typing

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
