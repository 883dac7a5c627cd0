"""HTTP, server-sent events and the tunnel."""

import asyncio
from types import SimpleNamespace

from fuzz_targets import reader_of, target
from mcpyard.gateway import wire
from mcpyard.gateway.events import EventParser
from mcpyard.runner.sandboxes.tunnel import HEADER, Tunnel

SINK = SimpleNamespace(write=len, close=bool, is_closing=bool, drain=lambda: asyncio.sleep(0))


def on_stream(read, data):
    async def feed():
        return await read(reader_of(data))

    return asyncio.run(feed())


@target(
    b"POST /a?b HTTP/1.1\r\nhost: x\r\ncontent-length: 2\r\n\r\n{}",
    b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\n{}\r\n0\r\na: b\r\n\r\n",
)
def http_request(data):
    """What we forward must read back as exactly one request, the same one."""

    async def read(reader):
        requests = wire.RequestReader(reader)
        request = await requests.read_body(await requests.read_head(), 1000)
        return request, await requests.wait_for_request()

    async def forward(reader):
        connection = wire.ClientConnection(reader, SimpleNamespace(write=forwarded.extend))
        headers = [("host", "upstream"), *(header for header in request.headers if header[0] != "host")]
        await connection.request(request.method, request.path, headers, request.body)

    try:
        request, _ = on_stream(read, data)
    except wire.BROKEN:
        return False
    forwarded = bytearray()
    on_stream(forward, b"HTTP/1.1 204 No Content\r\n\r\n")
    again, has_more = on_stream(read, forwarded)
    assert (again.method, again.path, again.body) == (request.method, request.path, request.body)
    assert not has_more
    return True


@target(b"HTTP/1.1 100 x\r\n\r\nHTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n")
def http_response(data):
    async def read(reader):
        response = await wire.ClientConnection(reader, SINK).request("POST", "/", [("host", "x")], b"")
        await response.body.read(1000)

    try:
        on_stream(read, data)
    except wire.BROKEN:
        return False
    return True


@target(b"\xef\xbb\xbf: c\r\nevent: e\rdata: a\ndata:b\r\n\r\nid: 1\ndata\n\n")
def events(data):
    whole, parser = EventParser(2**20).feed(data), EventParser(2**20)
    assert [event for byte in data for event in parser.feed(bytes([byte]))] == whole
    again = EventParser(2**20).feed(b"\n" + b"".join(event.encode() for event in whole))
    assert again[1:] == whole
    return bool(whole)


@target(
    HEADER.pack(0, 2, 1) + b"0" + HEADER.pack(1, 2, 1) + b"x" + HEADER.pack(2, 2, 0) + HEADER.pack(3, 2, 0)
)
def tunnel(data):
    channels = []

    async def accept(channel, _):
        channels.append(channel)
        await channel.reader.read()

    async def read(reader):
        await Tunnel(len, accept, 1).run(reader)
        await asyncio.sleep(0)

    on_stream(read, data)
    return bool(channels)
