"""A shortcut for sandboxes on our own kernel: the guest passes a socket's descriptor out.

The guest then relays nothing. Without this, a job of many tool calls takes about a fifth more CPU time.
"""

import asyncio
import itertools
import os
import socket

from mcpyard.streams import ConnectionHandler

GUEST_VARIABLE = "MCPYARD_FD_PASSING"
"""Tells the guest which of its descriptors to send over. guest.py can't import this name."""
_MAX_TICKET_BYTES = 32


class FdPassing:
    """A socket pair over which the guest sends sockets, each labelled with the ticket of its request."""

    def __init__(self) -> None:
        self._runner_end, self.guest_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._runner_end.setblocking(False)
        self._tickets = itertools.count(1)
        self._received: dict[bytes, socket.socket] = {}
        self._servers: list[asyncio.Server] = []
        self._serving: set[asyncio.Future[None]] = set()

    def new_ticket(self) -> str:
        return str(next(self._tickets))

    def take(self, ticket: str) -> socket.socket:
        """Return the socket that the guest says it has sent under this ticket."""
        label = ticket.encode()
        while label not in self._received:
            self._receive()
        return self._received.pop(label)

    async def serve(self, ticket: str, handler: ConnectionHandler) -> int:
        """Serve the connections to the listening socket that has this ticket, and return its port."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            serving = asyncio.ensure_future(handler(reader, writer))
            self._serving.add(serving)
            serving.add_done_callback(self._serving.discard)
            serving.add_done_callback(lambda _: writer.close())

        listener = self.take(ticket)
        port: int = listener.getsockname()[1]
        self._servers.append(await asyncio.start_server(accept, sock=listener, backlog=1024))
        return port

    def close(self) -> None:
        """Stop listening. Accepted connections end with the sandbox's programs."""
        for server in self._servers:
            server.close()
        for each in (self._runner_end, self.guest_end, *self._received.values()):
            each.close()

    def _receive(self) -> None:
        try:
            label, descriptors, _, _ = socket.recv_fds(self._runner_end, _MAX_TICKET_BYTES, 1)
        except BlockingIOError:
            raise ConnectionError("the sandbox passed no connection") from None
        if not descriptors:
            raise ConnectionError("the runner has no file descriptor left for a connection")
        os.set_inheritable(descriptors[0], False)  # Or uvloop would hand it to the next sandbox.
        self._received[label] = socket.socket(fileno=descriptors[0])
