"""A scripted OpenAI-compatible endpoint on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def says(text=None, *calls):
    """A completion. Each call is a tool's name and its arguments, as JSON text or as a value."""
    functions = [{"name": n, "arguments": a if isinstance(a, str) else json.dumps(a)} for n, a in calls]
    requests = [{"id": f"c{n}", "type": "function", "function": f} for n, f in enumerate(functions)]
    message = {"role": "assistant", "content": text, "tool_calls": requests or None}
    return 200, {"choices": [{"message": message}], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}


@contextmanager
def http_server(answer):
    """`answer(path, headers, body)` gives a status, a JSON body and, if it likes, headers. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
            status, value, *headers = answer(self.path, self.headers, body)
            data = json.dumps(value).encode()
            with suppress(OSError):
                self.send_response(status)
                for header in [("content-type", "application/json"), ("content-length", len(data)), *headers]:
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
