"""The faults that `mcpyard serve --fault` adds."""

import pytest

from mcpyard.errors import InputError
from mcpyard.faults import Fault
from mcpyard.interop.extra_faults import parse_fault, with_faults
from mcpyard.task import Task


def test_a_fault_is_a_kind_and_its_settings():
    expected = Fault(kind="http_status", status=429, applied=True)
    assert parse_fault("http_status, status=429,applied=true") == expected


def test_a_wrong_setting_is_named_together_with_its_option():
    with pytest.raises(InputError, match="--fault delay,seconds=soon: seconds: "):
        parse_fault("delay,seconds=soon")


def test_added_faults_come_after_the_tasks_own():
    task = Task(name="t", prompt="p", environment="items", faults=[{"kind": "cut"}])
    assert [fault.kind for fault in with_faults(task, [parse_fault("hang")]).faults] == ["cut", "hang"]
    assert len(task.faults) == 1
