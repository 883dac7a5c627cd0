"""The page on loopback, under a path that other users and other sites can't guess."""

import secrets
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic_core import to_json

from mcpyard.access import Access
from mcpyard.errors import InputError
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.viewer.data import detail
from mcpyard.reports.viewer.page import page_for


class ViewServer(ThreadingHTTPServer):
    def __init__(self, folder: Path, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.folder, self.token = folder, secrets.token_hex(16)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.token}/"

    def handle_error(self, *arguments: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*arguments)


class _Handler(BaseHTTPRequestHandler):
    server: ViewServer

    def do_GET(self) -> None:
        if refusal := Access().refusal(lambda name: self.headers.get(name, "")):
            self._send(refusal[0], "text/plain", refusal[1].encode())
            return
        folder = self.server.folder
        try:
            match [unquote(part) for part in self.path.split("/")]:
                case ["", self.server.token, ""]:
                    self._send(200, "text/html", page_for(folder, whole=False))
                case ["", self.server.token, task, attempt] if _is_name(task) and attempt.isdecimal():
                    result = RunFolder.open(folder).load(task, int(attempt))
                    self._send(200, "application/json", to_json(detail(result)))
                case _:
                    self._send(404, "text/plain", b"Use the whole URL that `mcpyard view` printed.")
        except InputError as error:
            self._send(404, "text/plain", str(error).encode(errors="replace"))

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def _is_name(text: str) -> bool:
    return text != ".." and not {"/", "\0"} & set(text)
