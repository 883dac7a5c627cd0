"""A Streamable HTTP server with sessions, in a thread of the test. The test can make it misbehave."""

import json
import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "s3cret-0123456789"
TOOLS = ("add", "clear", "dump", "whoami", "hang")


class NotesServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.notes = []
        self.sessions = set()
        self.unknown_session_status = 404
        self.statuses = []
        """The next requests get these statuses, and don't run."""
        self.after_add = lambda: None
        self.closing = threading.Event()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}/mcp"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def respond(self, status, body=b"", session=None):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        if session:
            self.send_header("mcp-session-id", session)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.path == "/dump":
            self.respond(200, json.dumps({"notes": self.server.notes}).encode())
        else:
            self.respond(405)

    def do_DELETE(self):
        self.server.sessions.discard(self.headers["mcp-session-id"])
        self.respond(200)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        session = self.headers["mcp-session-id"]
        if self.headers["authorization"] != f"Bearer {TOKEN}":
            return self.respond(401)
        if self.server.statuses:
            return self.respond(self.server.statuses.pop())
        if request.get("params", {}).get("arguments") == {"text": "too much"}:
            return self.respond(429)
        if request["method"] == "initialize":
            session = secrets.token_hex()
            self.server.sessions.add(session)
        if session not in self.server.sessions:
            return self.respond(self.server.unknown_session_status)
        if "id" not in request:
            return self.respond(202)
        result = self.result(request["method"], request.get("params"))
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        return self.respond(200, json.dumps(answer).encode(), session)

    def result(self, method, params):
        if method == "initialize":
            info = {"name": "notes", "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        if method == "tools/list":
            return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}

        value = {"notes": self.server.notes}
        match params["name"]:
            case "add":
                self.server.notes.append(params["arguments"]["text"])
                self.server.after_add()
            case "clear":
                self.server.notes[:] = [note for note in self.server.notes if note == "indelible"]
            case "whoami":
                value = self.headers["authorization"]
            case "hang":
                self.server.closing.wait()
        return {"content": [{"type": "text", "text": json.dumps(value)}]}


@contextmanager
def notes_server(tls=None):
    with NotesServer() as server:
        if tls is not None:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
