"""HTTP messages read the same however their bytes are cut up."""

import asyncio
from types import SimpleNamespace

import pytest

from mcpyard.gateway import wire

POST = b"POST /a?b HTTP/1.1\r\nHost: x \r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"
SIZED = b"Content-Length: 2\r\n\r\n{}"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\nHost: trailer\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\n"


def arriving(data, size):
    """Return a reader that gives so many bytes at a time."""
    pieces = iter([data[start : start + size] for start in range(0, len(data), size)])
    return SimpleNamespace(read=lambda _: asyncio.sleep(0, next(pieces, b"")), at_eof=bool)


def connection_to(answer, size=2**16):
    return wire.ClientConnection(arriving(answer, size), SimpleNamespace(write=len, is_closing=bool))


@pytest.mark.parametrize("size", [1, 7, 1000])
async def test_requests_keep_their_bodies_even_if_they_offer_another_protocol(size):
    endings = [SIZED, UPGRADE + SIZED, CHUNKED, UPGRADE + CHUNKED, SIZED + b"\r\n"]
    requests = wire.RequestReader(arriving(b"".join(POST + ending for ending in endings), size))
    for _ in endings:
        assert await requests.wait_for_request()
        request = await requests.read_body(await requests.read_head(), 2)
        assert (request.path, request.query, request.header("host"), request.body) == ("/a", "b", "x", b"{}")
    assert not await requests.wait_for_request()


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"CONNECT x:1 HTTP/1.1\r\n\r\n", 400),
        (POST + b"Content-Length: 2\r\n" + CHUNKED, 400),
        (POST + b"Content-Length: 3\r\n" + SIZED, 400),
        (POST + CHUNKED[:-4] + b"a" * 2**17, 431),
    ],
    ids=["connect", "two framings", "two lengths", "endless trailer"],
)
async def test_a_request_with_no_clear_end_is_refused(sent, status):
    requests = wire.RequestReader(arriving(sent, 1000))
    with pytest.raises(wire.HttpError) as raised:
        await requests.read_body(await requests.read_head(), 100)
    assert raised.value.status == status


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    ("answer", "is_reusable"),
    [
        (OK + SIZED, True),
        (OK + UPGRADE + CHUNKED, True),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK + SIZED, True),
        (OK + b"Connection: close\r\n" + SIZED, False),
        (OK + b"\r\n{}", False),
    ],
)
async def test_a_connection_is_reusable_only_after_a_whole_response(answer, is_reusable, size):
    connection = connection_to(answer, size)
    response = await connection.request("POST", "/", [], b"")
    assert not connection.is_reusable
    assert await response.body.read(2) == b"{}"
    assert connection.is_reusable == is_reusable


@pytest.mark.parametrize("answer", [OK + SIZED[:-1], OK + CHUNKED[:-2]])
async def test_a_response_that_breaks_off_is_not_taken_for_whole(answer):
    response = await connection_to(answer).request("POST", "/", [], b"")
    with pytest.raises(EOFError):
        await response.body.read(2)


async def test_an_interim_response_may_have_no_body():
    with pytest.raises(wire.HttpError):
        await connection_to(b"HTTP/1.1 150 Soon\r\n" + SIZED).request("POST", "/", [], b"")


async def test_a_header_with_a_line_break_is_never_sent():
    with pytest.raises(wire.HttpError, match="line break"):
        await connection_to(OK + SIZED).request("POST", "/", [("a", "b\nc: d")], b"")
