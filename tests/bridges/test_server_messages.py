"""Telling a foreign server's answers from the other lines that it prints."""

import pytest

from mcpyard.bridges.server_messages import INVALID_ANSWER, read_message


@pytest.mark.parametrize(
    "line",
    [
        "Listening on stdio",
        '{"level": 30, "id": 3, "msg": "a structured log"}',
        'received {"jsonrpc": "2.0", "id": 3, "method": "tools/call"}',
        '{"jsonrpc": "2.0", "id": 3, "method": 5}',
        '{"jsonrpc": "2.0", "id": true, "result": null}',
        '{"jsonrpc": "2.0", "id": "\\ud800", "result": null}',
        "[" * 100_000,
    ],
    ids=lambda line: line[:50],
)
def test_a_line_that_answers_no_request_is_passed_over(line):
    assert read_message(line.encode()) is None


@pytest.mark.parametrize(("written", "request_id"), [("3", 3), ('"3"', "3")])
def test_an_invalid_answer_becomes_an_error_for_the_same_request(written, request_id):
    message = read_message(f'{{"jsonrpc": "2.0", "id": {written}, "result": null}}'.encode())
    assert (message.id, message.error) == (request_id, INVALID_ANSWER)


def test_an_answer_that_is_not_utf_8_is_invalid_so_that_two_states_never_read_alike():
    line = '{"jsonrpc": "2.0", "id": 3, "result": {"owner": "café"}}'.encode("latin-1")
    assert read_message(line).error == INVALID_ANSWER
