"""The gateway in front of a server whose every byte the test decides."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx
import pytest
from deployments import BareEndpoint, plain_runtime

from mcpyard import Task
from mcpyard.gateway import wire

from support import PATIENCE

CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t"}}
ANSWER = b'{"jsonrpc": "2.0", "id": 1, "result": {"content": []}}'
EVENTS = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"


@asynccontextmanager
async def rigged(**task_keys):
    """Open an episode whose upstream the test plays. `next()` gives its next request, reader and writer."""
    arrivals = asyncio.Queue()
    writers = []

    async def upstream(reader, writer):
        writers.append(writer)
        requests = wire.RequestReader(reader)
        request = await requests.read_body(await requests.read_head(), 2**24)
        arrivals.put_nowait((request, reader, writer))

    server = await asyncio.start_server(upstream, "127.0.0.1", 0)
    deployment = BareEndpoint(server.sockets[0].getsockname()[1], "/inner")
    limits = {"request_bytes": 2048, "result_bytes": 1024}
    task = Task(prompt="p", environment="items", limits=limits, **task_keys)
    async with (
        plain_runtime() as runtime,
        runtime.episode(task, deployment=deployment) as episode,
        httpx.AsyncClient(timeout=PATIENCE, verify=False) as http,  # Loading certificates is slow.
    ):
        url = await episode.url()
        yield SimpleNamespace(url=url, http=http, next=arrivals.get, route=episode.route, calls=episode.calls)
    for each in (*writers, server):
        each.close()


@pytest.fixture
async def rig():
    async with rigged() as opened:
        yield opened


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


async def test_a_forbidden_tool_cannot_hide_in_a_batch_or_in_broken_json():
    async with rigged(tools=["other"]) as rig:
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


async def raw(rig, *pieces):
    """Send bytes to the gateway, with {path} filled in. Return what comes back, up to the first `}}`."""
    reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(rig.url).port)
    for piece in pieces:
        writer.write(piece.replace(b"{path}", rig.route.path.encode()))
    answer = await reader.readuntil(b"}}")
    writer.close()
    return answer


POST = b"POST {path} HTTP/1.1\r\nhost: localhost\r\n"
CHUNKED = POST + b"transfer-encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("sent", "status", "is_recorded"),
    [
        (b"nonsense\r\n\r\n", 400, False),
        (b"POST {path} HTTP/2.0\r\nhost: localhost\r\n\r\n", 400, False),
        (b"POST /other/mcp HTTP/1.1\r\nhost: localhost\r\n\r\n", 404, False),
        (POST + b"bad header\r\n\r\n", 400, False),
        (POST + b"content-length: -1\r\n\r\n", 400, False),
        (POST + b"transfer-encoding: gzip\r\n\r\n", 501, False),
        (POST + b"x: " + b"a" * 2**16 + b"\r\n\r\n", 431, False),
        (POST + b"x: " + b"a" * 2**18, 431, False),
        (POST + b"content-length: 2049\r\n\r\n", 413, True),
        (CHUNKED + b"801\r\n" + b"a" * 2049, 413, True),
        (CHUNKED + b"zz\r\n", 400, True),
    ],
    ids=lambda value: str(value)[-40:],
)
async def test_a_request_that_breaks_http_or_a_limit_gets_its_status(rig, sent, status, is_recorded):
    answer = await raw(rig, sent)
    assert answer.startswith(b"HTTP/1.1 %d " % status)
    assert b"connection: close" in answer
    assert [call.outcome for call in rig.calls] == (["refused"] if is_recorded else [])


async def test_a_request_that_never_finishes_arriving_times_out(rig, monkeypatch):
    monkeypatch.setattr(wire, "ARRIVAL_SECONDS", 0.01)
    assert (await raw(rig, POST)).startswith(b"HTTP/1.1 408 ")


async def test_pipelined_requests_are_forwarded_in_turn_and_framed_anew(rig):
    expecting = POST + b"expect: 100-continue\r\nupgrade: h2c\r\ncontent-length: 2\r\n\r\n[]"
    sending = asyncio.create_task(raw(rig, CHUNKED + b"1\r\n{\r\n1\r\n}\r\n0\r\nx: y\r\n\r\n" + expecting))
    for body, answer in ((b"{}", b"one"), (b"[]", b"two}}")):
        request, _, writer = await rig.next()
        assert (request.body, request.headers) == (body, [("host", "localhost"), ("content-length", "2")])
        writer.write(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n\r\n" + answer)
        writer.close()

    head = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n"
    assert await sending == head % 3 + b"one" + wire.CONTINUE + head % 5 + b"two}}"


async def test_a_connection_to_the_environment_is_used_again(rig):
    answer = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(ANSWER), ANSWER)
    first = asyncio.create_task(rig.http.post(rig.url, json=CALL))
    _, reader, writer = await rig.next()
    writer.write(answer)
    await first

    second = asyncio.create_task(rig.http.post(rig.url, json=CALL))
    assert b"mcpyard-call: 2" in await reader.readuntil(b"}}")
    writer.write(answer)
    await second
    assert [call.outcome for call in rig.calls] == ["ok", "ok"]


async def test_the_wire_log_keeps_each_request_and_the_start_of_its_response(rig):
    log = rig.route.start_wire_log()
    await exchange(rig, b"HTTP/1.1 200 OK\r\n\r\n" + ANSWER, json=CALL)
    with pytest.raises(httpx.RemoteProtocolError):
        await exchange(rig, b"", json=CALL)

    answered, lost = log.entries
    assert (answered.message, answered.cut) == (CALL, False)
    assert answered.sent.endswith(ANSWER)
    assert (lost.sent, lost.cut) == (b"", True)


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_the_clock_is_paused_until_an_old_clients_answer_comes_unless_it_cancels(rig, is_cancelled):
    accepted = b"HTTP/1.1 202 Accepted\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
    opening = asyncio.create_task(rig.http.send(rig.http.build_request("GET", rig.url), stream=True))
    _, _, stream = await rig.next()
    stream.write(EVENTS + b"event: endpoint\ndata: /inner?s=1\n\n")
    events = (await opening).aiter_raw()
    await anext(events)

    calling = asyncio.create_task(rig.http.post(rig.url, params={"s": 1}, json=CALL))
    _, _, writer = await rig.next()
    if is_cancelled:  # Before the server has accepted the call.
        await exchange(rig, accepted, params={"s": 1}, json={"method": "notifications/cancelled"})
    writer.write(accepted)
    await calling

    watching = asyncio.create_task(rig.route.clock.run_out(PATIENCE))
    await asyncio.sleep(0)
    before = rig.route.clock.used
    await asyncio.sleep(0.01)
    assert (rig.route.clock.used > before) == is_cancelled
    watching.cancel()
