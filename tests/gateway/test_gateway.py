"""The gateway in front of a server whose every byte the test decides."""

import asyncio
import json
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpyard.gateway import wire
from mcpyard.gateway.events import EventParser
from mcpyard.gateway.pool import Pool
from mcpyard.gateway.recorder import Recorder
from mcpyard.gateway.route import Route, Upstream
from mcpyard.gateway.rules import Rules
from mcpyard.gateway.server import Gateway
from mcpyard.interop.serving import listening
from mcpyard.task import Limits

CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t"}}
ANSWER = b'{"jsonrpc": "2.0", "id": 1, "result": {"content": []}}'
EVENTS = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"


@pytest.fixture
async def rig():
    """`rig.next()` is the upstream's next request, with its reader and writer."""
    arrivals, writers = asyncio.Queue(), []

    async def upstream(reader, writer):
        writers.append(writer)
        request = await wire.read_request(reader, b"")
        request.body = await wire.read_body(reader, request, 2**24)
        arrivals.put_nowait((request, reader, writer))

    async def no_effects():
        return []

    server = await asyncio.start_server(upstream, "127.0.0.1", 0)
    pool = Pool(partial(asyncio.open_connection, *server.sockets[0].getsockname()))
    route = Route("token", Upstream(pool, "/inner"), Rules(Limits(result_bytes=1024)), Recorder(no_effects))
    gateway = Gateway()
    async with listening(gateway) as port, gateway.opened(route), httpx.AsyncClient(timeout=60) as http:
        url = f"http://127.0.0.1:{port}{route.path}"
        yield SimpleNamespace(url=url, http=http, next=arrivals.get, route=route, calls=route.recorder.calls)
    for each in (*writers, pool, server):
        each.close()


async def exchange(rig, answer, method="POST", **options):
    sending = asyncio.create_task(rig.http.request(method, rig.url, **options))
    request, _, writer = await rig.next()
    writer.write(answer)
    writer.close()
    return request, await sending


async def test_bytes_headers_and_statuses_pass_through(rig):
    body, headers = json.dumps(CALL, indent=3).encode(), {"x-unknown": "a", "mcpyard-call": "99"}
    answer = b"HTTP/1.1 418 x\r\nx-reply: b\r\ncontent-length: 4\r\n\r\nnope"
    request, response = await exchange(rig, answer, content=body, headers=headers, params={"q": "1"})
    assert (request.path, request.query, request.body) == ("/inner", "q=1", body)
    assert (request.header("x-unknown"), request.header("mcpyard-call")) == ("a", "1")
    assert (response.status_code, response.headers["x-reply"], response.content) == (418, "b", b"nope")
    assert (rig.calls[0].outcome, rig.calls[0].error) == ("protocol_error", "HTTP 418: nope")


async def test_events_are_not_held_back_and_a_disconnect_is_passed_on(rig):
    opening = asyncio.create_task(
        rig.http.send(rig.http.build_request("POST", rig.url, json=CALL), stream=True)
    )
    _, reader, writer = await rig.next()
    writer.write(EVENTS + b": half a comm")
    response = await opening
    pieces = response.aiter_raw()
    assert await anext(pieces) == b": half a comm"
    await response.aclose()
    assert await reader.read() == b""
    assert (rig.calls[0].outcome, rig.calls[0].error) == ("unanswered", "The client left first.")


async def test_an_answer_may_come_on_a_later_get_of_the_same_session(rig):
    await exchange(rig, EVENTS + b"id: 1\ndata:\n\n", json=CALL, headers={"mcp-session-id": "a"})
    for session, outcome in (("b", "unanswered"), ("a", "ok")):
        await exchange(rig, EVENTS + b"data: %b\n\n" % ANSWER, "GET", headers={"mcp-session-id": session})
        assert rig.calls[0].outcome == outcome


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 200 OK\r\ncontent-length: 9999999\r\n\r\n"])
async def test_a_lost_or_oversized_answer_is_never_reported_as_an_error_reply(rig, answer):
    with pytest.raises(httpx.RemoteProtocolError):
        await exchange(rig, answer, json=CALL)
    assert rig.calls[0].outcome == "unanswered"


async def test_a_forbidden_tool_cannot_hide_in_a_batch_or_in_broken_json(rig):
    rig.route.rules.tools = ["other"]
    batch = await rig.http.post(rig.url, json=[{"jsonrpc": "2.0", "id": 0, "method": "ping"}, CALL])
    broken = await rig.http.post(rig.url, content=json.dumps(CALL | {"x": "\ud800"}))
    assert (batch.json()[0]["error"]["code"], broken.json()["error"]["code"]) == (-32602, -32700)
    assert [call.outcome for call in rig.calls] == ["refused", "refused"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "evil.example"}, 421),
        ({"origin": "http://localhost.evil.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "app://localhost"}, 403),
    ],
)
async def test_a_foreign_host_or_origin_is_refused(rig, headers, status):
    assert (await rig.http.post(rig.url, json=CALL, headers=headers)).status_code == status


@given(
    st.lists(st.lists(st.text("a :\u2028é"), min_size=1), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.data(),
)
def test_events_are_read_the_same_however_the_stream_is_cut(events, newline, data):
    lines = [line for event in events for line in (": comment", *(f"data: {text}" for text in event), "")]
    stream = ("\ufeff" + "".join(line + newline for line in lines)).encode()
    cuts = sorted({0, len(stream), *data.draw(st.lists(st.integers(0, len(stream))))})
    parser = EventParser(9999)
    found = [event for start, end in pairwise(cuts) for event in parser.feed(stream[start:end])]
    assert [event.data.decode() for event in found] == ["\n".join(event) for event in events]
