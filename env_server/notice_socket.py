"""Carry a program's notices on a socket that the runner doesn't watch, so that they wake nobody.

A notice on the control channel would wake the guest and the runner once more for each tool call. These wait
in the kernel, where they outlast the program and its sandbox. The runner collects them whenever the control
channel has a line for it, and when that ends.
"""

import select
import socket
from contextlib import suppress
from functools import cached_property

from mcpyard.env_server.control import HEARTBEAT, MAX_LINE_BYTES, Control

NOTICE_SOCKET = "notices.sock"
_BUFFER_BYTES = 2**16
_READ_BYTES = 4 * _BUFFER_BYTES
"""More than the socket can hold, so that one read empties it. Linux doubles the size that it is given."""


class QuietControl(Control):
    """A `Control` whose notices take the socket, if the runner has connected to it."""

    def __init__(self) -> None:
        super().__init__()
        self._listener = socket.create_server(NOTICE_SOCKET, family=socket.AF_UNIX)
        self._listener.setblocking(False)

    def _write_notice(self, line: bytes) -> None:
        if self._connection is None:
            self._write(line)
            return

        unsent = memoryview(line)
        while unsent:
            try:
                sent = self._connection.send(unsent)
                unsent = unsent[sent:]
            except BlockingIOError:
                self._write(HEARTBEAT)  # This makes the runner empty the socket.
                self._wait_for_room(self._connection)

    @staticmethod
    def _wait_for_room(connection: socket.socket) -> None:
        poll = select.poll()  # `select.select` fails on a descriptor above 1,023.
        poll.register(connection, select.POLLOUT)
        poll.poll()

    @cached_property
    def _connection(self) -> socket.socket | None:
        """The runner has connected by the first notice, unless the sandbox can't pass a socket out."""
        with self._listener:
            try:
                connection, _ = self._listener.accept()
            except BlockingIOError:
                return None
        connection.setblocking(False)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        return connection


class NoticeCollector:
    """The runner's end."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._connection = connection
        self._unfinished = bytearray()

    def collect(self) -> list[bytes]:
        """Return the whole lines that have come since this was last called, or raise `ValueError`."""
        data = b""
        with suppress(OSError):  # Nothing has come.
            data = self._connection.recv(_READ_BYTES)

        finished, newline, rest = data.rpartition(b"\n")
        lines = []
        if newline:
            lines = (bytes(self._unfinished) + finished).split(b"\n")
            self._unfinished.clear()
        self._unfinished += rest
        if len(self._unfinished) > MAX_LINE_BYTES:
            raise ValueError("a notice is too long")
        return lines
