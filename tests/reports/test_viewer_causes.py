"""How the viewer groups failures and errors."""

import pytest

from mcpyard import Result
from mcpyard.reports.run_index import Summary
from mcpyard.reports.viewer.causes import causes_of


def grouped(status, *reasons, **fields):
    results = [
        Result(task=f"t{number}", status=status, reasons=[reason], **fields)
        for number, reason in enumerate(reasons)
    ]
    return {cause.text: len(cause.rows) for cause in causes_of(map(Summary.of, results))}


def test_errors_differ_by_status_but_not_by_id_or_port():
    reason = "127.0.0.1:{} answered {}, for req_{}."
    found = grouped(
        "error",
        reason.format(4001, 401, "a1"),
        reason.format(4002, 401, "b2"),
        reason.format(4003, 429, "c3"),
    )
    assert found == {"…:… answered 401, for ….": 2, reason.format(4003, 429, "c3"): 1}


def test_failed_checks_differ_by_table_but_not_by_value():
    reason = 'Expected {} rows added in {}: {{ name = "{}" }}, but found none.'
    found = grouped(
        "failed",
        reason.format(2, "items", "a"),
        reason.format(3, "items", "b}"),
        reason.format(2, "mail", "a"),
    )
    assert found == {
        "Expected … rows added in items: …, but found none.": 2,
        reason.format(2, "mail", "a"): 1,
    }


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"ending": "timed_out"}, "The agent ran out of time."),
        ({"service_refusal": "No."}, "The model's service kept refusing the conversation: No."),
    ],
)
def test_what_stopped_the_agent_comes_before_the_checks(fields, text):
    assert grouped("failed", "One check.", "Another.", **fields) == {text: 2}
    assert grouped("passed", "", **fields) == {}
