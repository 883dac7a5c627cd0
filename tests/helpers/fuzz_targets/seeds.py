"""CSV seeds and schemas."""

from contextlib import closing
from pathlib import Path

import apsw

from fuzz_targets import target
from mcpyard import InputError
from mcpyard.env_server.schema import Schema
from mcpyard.seed_files import read_seed


@target(b'Stock\r\nid;Name;price\r\n1;"a;b";1,50\r\n\r\n2;c;3\r\n', b"id,name,price\n1,a,1e3\n")
def csv_seed(data):
    Path("seed").mkdir(exist_ok=True)
    Path("seed/t.csv").write_bytes(data)
    return bool(list(read_seed(Path("seed"), {"t": {"id": "INTEGER", "name": "TEXT", "price": "REAL"}})))


@target(
    b"id INTEGER PRIMARY KEY ASC ON CONFLICT FAIL /* PRIMARY KEY */, v DEFAULT 'x'",
    b'"i)d" INTEGER, v, PRIMARY KEY ("i)d" DESC)',
)
def schema(data):
    """Our rewrite of a schema must still be valid, and never reuse an id."""
    try:
        first = Schema(
            f"CREATE TABLE t ({data.decode('ascii', 'ignore').replace(';', '').replace(chr(0), '')}\n)"
        )
    except InputError:
        return False
    assert Schema(first.sql).tables == first.tables
    with closing(apsw.Connection(":memory:")) as db:
        assert (
            db.execute(first.sql).connection.table_exists(None, "sqlite_sequence")
            == first.tables["t"].generates_ids
        )
    return True
