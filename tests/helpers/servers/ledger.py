"""A foreign server on the standard library alone, with a tool for each way to go wrong.

It speaks stdio or, given a port, the old HTTP+SSE transport.
"""

import atexit
import json
import os
import queue
import sqlite3
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

db = sqlite3.connect("ledger.db", isolation_level=None, check_same_thread=False)
db.executescript(
    "PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, body TEXT)"
)
memory = {"tags": [], "owner": "ada"}
unsaved = []


def crash():
    os._exit(1)


def corrupt():
    db.close()
    Path("ledger.db").write_text("not a database" * 100)


TOOLS = {
    "sql": lambda query: db.execute(query).fetchall(),
    "write": lambda path, text: Path(path).write_text(text),
    "read": lambda path: Path(path).read_text(),
    "link": lambda path, to: Path(path).symlink_to(to),
    "write_at_exit": lambda path: unsaved.append(path),
    "tag": lambda name: memory["tags"].append(name),
    "remember": lambda **fields: memory.update(fields),
    "forget_how_to_dump": lambda: memory.update(tags=object()),
    "dump": lambda: memory,
    "entries": None,
    "respond_with": None,
    "long_text": lambda: "a" * 2**21,
    "now": lambda: {"clock": [{"at": time.time_ns()}]},
    "hang": lambda: time.sleep(600),
    "crash": crash,
    "kill_sandbox_at_exit": lambda: bool(atexit.register(os.kill, os.getppid(), 9)),
    "corrupt": corrupt,
}


def list_tools(params):
    """Give one page or, if the variable CURSOR is set, two with that cursor between them."""
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
    if "SCHEMA" in os.environ:
        tools[-1]["inputSchema"] = json.loads(os.environ["SCHEMA"])
    if "CURSOR" not in os.environ:
        return {"tools": tools}
    if "cursor" in params:
        return {"tools": tools[1:]}
    return {"tools": tools[:1], "nextCursor": os.environ["CURSOR"]}


def answer(method, params):
    if method == "initialize":
        info = {"name": "ledger", "version": "1"}
        capabilities = {"tools": {}, "resources": {}}
        return {"protocolVersion": "2024-11-05", "capabilities": capabilities, "serverInfo": info}
    if method == "tools/list":
        return list_tools(params)
    if method == "resources/read":
        if "crash" in params["uri"]:
            crash()
        text = Path("memo").read_text() if Path("memo").exists() else "hello"
        return {"contents": [{"uri": params["uri"], "text": text}]}
    if params["name"] == "entries":
        return {"content": [{"type": "text", "text": "{}"}] * 2}
    try:
        text = json.dumps(TOOLS[params["name"]](**params.get("arguments", {})))
        return {"content": [{"type": "text", "text": text}]}
    except Exception as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


def response_to(request):
    """Return a response's bytes. A call of `respond_with` gives the JSON text after the id as `fields`."""
    params = request.get("params", {})
    if params.get("name") == "respond_with":
        fields = params["arguments"]["fields"]
    else:
        fields = '"result": ' + json.dumps(answer(request["method"], params))
    return f'{{"jsonrpc": "2.0", "id": {json.dumps(request["id"])}, {fields}}}'.encode()


class OldTransport(BaseHTTPRequestHandler):
    responses_due = queue.Queue()

    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
        while True:
            self.wfile.write(b"data: %b\n\n" % self.responses_due.get())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "id" in request:
            self.responses_due.put(response_to(request))
        self.send_response(202)
        self.end_headers()


if sys.argv[1:]:
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), OldTransport).serve_forever()

print("Servers log to their output, although they must not.", flush=True)
for request in map(json.loads, sys.stdin):
    if "id" in request:
        sys.stdout.buffer.write(response_to(request) + b"\n")
        sys.stdout.flush()
for path in unsaved:
    Path(path).touch()
