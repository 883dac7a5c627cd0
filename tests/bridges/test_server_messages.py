"""Telling a foreign server's answers from the other lines that it prints."""

import gzip
import json
import math

import httpx2
import pytest

from mcpyard.bridges.server_messages import INVALID_ANSWER, read_message, wrap_event_stream


@pytest.mark.parametrize(
    "line",
    [
        "Listening on stdio",
        '{"level": 30, "id": 3, "msg": "a structured log"}',
        '{"level": 30, "msg": "request", "jsonrpc": "2.0", "id": 3}',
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


def event_with(value):
    return f'data: {{"jsonrpc": "2.0", "id": 3, "result": {{"value": {value}}}}}\n\n'


async def as_the_sdk_reads(body, headers=None):
    """Return the one message in a server's event stream, after the hook."""
    response = httpx2.Response(
        200,
        headers={"content-type": "text/event-stream"} | (headers or {}),
        stream=httpx2.ByteStream(body),
        request=httpx2.Request("GET", "http://server/sse"),
    )
    await wrap_event_stream(response)
    [event] = [event async for event in httpx2.EventSource(response)]
    return json.loads(event.data)


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (event_with('"Zoë"').encode(), {}),
        (event_with('"Zoë"').encode("latin-1"), {"content-type": "text/event-stream;charset=ISO-8859-1"}),
        (event_with('"Zo\\u00eb"').encode(), {"content-type": "text/event-stream;charset=ISO-8859-1"}),
        (gzip.compress(event_with('"Zoë"').encode()), {"content-encoding": "gzip"}),
    ],
    ids=["utf-8", "latin-1", "escaped", "gzip"],
)
async def test_text_in_an_event_is_decoded_once(body, headers):
    message = await as_the_sdk_reads(body, headers)
    assert message["result"] == {"value": "Zoë"}


@pytest.mark.parametrize("written", ["Infinity", "1e999"])
async def test_infinity_in_an_event_does_not_read_as_null(written):
    message = await as_the_sdk_reads(event_with(written).encode())
    assert message["result"] == {"value": math.inf}


async def test_an_event_that_is_not_in_its_charset_is_invalid():
    message = await as_the_sdk_reads(event_with('"café"').encode("latin-1"))
    assert message["error"]["message"] == INVALID_ANSWER.message
