"""A scripted HTTP server on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def http_server(answer):
    """`answer(path, headers, body)` gives a status, a body and, if it likes, headers. Yields the URL.

    The body is a JSON value, or the bytes of an event stream.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
            status, value, *headers = answer(self.path, self.headers, body)
            is_stream = isinstance(value, bytes)
            data = value if is_stream else json.dumps(value).encode()
            kind = "text/event-stream" if is_stream else "application/json"
            with suppress(OSError):
                self.send_response(status)
                for header in [("content-type", kind), ("content-length", len(data)), *headers]:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(data)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
