"""HTTP on a `Dial`, against a server that is only some bytes."""

import asyncio

import httpx2
import pytest

from mcpyard.bridges import transports
from mcpyard.bridges.transports import http_client


class CannedServer:
    """Gives each connection the next of its answers, and is that connection's writer."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.received = b""
        self.is_open = False

    async def dial(self):
        reader = asyncio.StreamReader()
        reader.feed_data(self.answers.pop(0))
        reader.feed_eof()
        self.is_open = True
        return reader, self

    def write(self, data):
        self.received += data

    def close(self):
        self.is_open = False

    async def post(self):
        async with http_client(self.dial) as http:
            return await http.post("http://localhost:1234/mcp?a=1", content=b"question")


def response(body, content_type=b"application/json"):
    return b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\n\r\n%b" % (content_type, body)


async def test_a_request_arrives_whole_and_its_connection_is_closed():
    server = CannedServer(response(b"answer"))
    assert (await server.post()).content == b"answer"
    assert server.received.startswith(b"POST /mcp?a=1 HTTP/1.1\r\nHost: localhost:1234\r\n")
    assert server.received.endswith(b"\r\n\r\nquestion")
    assert not server.is_open


async def test_a_redirect_goes_to_the_same_server_whatever_it_names():
    redirect = b"HTTP/1.1 307 Moved\r\nlocation: https://localhost:4321/new\r\ncontent-length: 0\r\n\r\n"
    server = CannedServer(redirect, response(b"answer"))
    assert (await server.post()).content == b"answer"
    assert b"POST /new " in server.received


async def test_a_body_has_a_size_limit_and_an_event_stream_has_none(monkeypatch):
    monkeypatch.setattr(transports, "MAX_STATE_BYTES", 4)
    assert (await CannedServer(response(b"1234")).post()).content == b"1234"
    assert (await CannedServer(response(b"12345", b"text/event-stream")).post()).content == b"12345"

    server = CannedServer(response(b"12345"))
    with pytest.raises(httpx2.ReadError, match="larger than 4 bytes"):
        await server.post()
    assert not server.is_open


@pytest.mark.parametrize(
    "answer", [b"", b"nonsense\r\n\r\n", b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\ncut"]
)
async def test_a_broken_answer_is_an_error_that_the_sdk_knows(answer):
    server = CannedServer(answer)
    with pytest.raises(httpx2.ReadError, match="the connection broke"):
        await server.post()
    assert not server.is_open
