"""A target for each parser that we wrote or wrap. Any input must be read or refused, and never crash.

test_fuzz.py runs them briefly. `make fuzz` runs them under a coverage-guided fuzzer.
"""

import asyncio
import os
import sys
import tempfile
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import apsw

if __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["mcpyard"]) if __name__ == "__main__" else nullcontext():
    from mcpyard import Episode, InputError, ScriptError, load_task
    from mcpyard.env_server.schema import Schema
    from mcpyard.errors import YardError
    from mcpyard.gateway import wire
    from mcpyard.gateway.events import EventParser
    from mcpyard.runner.sandboxes.tunnel import HEADER, Tunnel
    from mcpyard.seed_files import read_seed
    from mcpyard.task_files import BUNDLED_TASKS

SINK = SimpleNamespace(write=len, close=bool, is_closing=bool, drain=lambda: asyncio.sleep(0))


def on_stream(read, data):
    async def feed():
        reader = asyncio.StreamReader()
        reader.feed_data(data)
        reader.feed_eof()
        return await read(reader)

    return asyncio.run(feed())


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
        return
    forwarded = bytearray()
    on_stream(forward, b"HTTP/1.1 204 No Content\r\n\r\n")
    again, has_more = on_stream(read, forwarded)
    assert (again.method, again.path, again.body) == (request.method, request.path, request.body)
    assert not has_more


def http_response(data):
    async def read(reader):
        response = await wire.ClientConnection(reader, SINK).request("POST", "/", [("host", "x")], b"")
        await response.body.read(1000)

    with suppress(*wire.BROKEN):
        on_stream(read, data)


def events(data):
    whole, parser = EventParser(2**20).feed(data), EventParser(2**20)
    assert [event for byte in data for event in parser.feed(bytes([byte]))] == whole
    again = EventParser(2**20).feed(b"\n" + b"".join(event.encode() for event in whole))
    assert again[1:] == whole


def tunnel(data):
    async def accept(channel, _):
        await channel.reader.read()

    on_stream(Tunnel(len, accept, 1).run, data)


def task(data):
    """A task that loads must also play and grade."""
    Path("fuzzed.toml").write_bytes(data)
    with suppress(InputError, ScriptError, YardError):
        loaded = load_task("fuzzed.toml")
        if loaded.environment == "items":
            episode = Episode(loaded)
            assert 0 <= episode.grade(episode.play()).score <= 1


def csv_seed(data):
    Path("seed").mkdir(exist_ok=True)
    Path("seed/t.csv").write_bytes(data)
    list(read_seed(Path("seed"), {"t": {"id": "INTEGER", "name": "TEXT", "price": "REAL"}}))


def schema(data):
    """Our rewrite of a schema must still be valid, and never reuse an id."""
    try:
        first = Schema(
            f"CREATE TABLE t ({data.decode('ascii', 'ignore').replace(';', '').replace(chr(0), '')}\n)"
        )
    except InputError:
        return
    assert Schema(first.sql).tables == first.tables
    with closing(apsw.Connection(":memory:")) as db:
        assert (
            db.execute(first.sql).connection.table_exists(None, "sqlite_sequence")
            == first.tables["t"].generates_ids
        )


SAMPLES = {
    http_request: [
        b"POST /a?b HTTP/1.1\r\nhost: x\r\ncontent-length: 2\r\n\r\n{}",
        b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\n{}\r\n0\r\na: b\r\n\r\n",
    ],
    http_response: [
        b"HTTP/1.1 100 x\r\n\r\nHTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"
    ],
    events: [b"\xef\xbb\xbf: c\r\nevent: e\rdata: a\ndata:b\r\n\r\nid: 1\ndata\n\n"],
    tunnel: [
        HEADER.pack(0, 2, 1)
        + b"0"
        + HEADER.pack(1, 2, 1)
        + b"x"
        + HEADER.pack(2, 2, 0)
        + HEADER.pack(3, 2, 0)
    ],
    task: [path.read_bytes() for path in sorted(BUNDLED_TASKS.glob("items/*.toml"))],
    csv_seed: [b'Stock\r\nid;Name;price\r\n1;"a;b";1,50\r\n\r\n2;c;3\r\n', b"id,name,price\n1,a,1e3\n"],
    schema: [
        b"id INTEGER PRIMARY KEY ASC ON CONFLICT FAIL /* PRIMARY KEY */, v DEFAULT 'x'",
        b'"i)d" INTEGER, v, PRIMARY KEY ("i)d" DESC)',
    ],
}

if __name__ == "__main__":
    [target] = [each for each in SAMPLES if each.__name__ == sys.argv[1]]
    findings = Path("build/fuzz").absolute()
    findings.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("corpus").mkdir()
        for number, sample in enumerate(SAMPLES[target]):
            Path(f"corpus/{number}").write_bytes(sample)
        options = ["-max_total_time=60", "-timeout=20", f"-artifact_prefix={findings}/{target.__name__}-"]
        atheris.Setup([sys.argv[0], *options, *sys.argv[2:], "corpus"], target)
        atheris.Fuzz()
