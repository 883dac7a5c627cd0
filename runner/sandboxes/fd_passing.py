"""A shortcut for sandboxes on our own kernel: the guest passes a connection's descriptor out.

The guest then relays nothing. Without this, a job of many tool calls takes about a fifth more CPU time.
"""

import itertools
import socket

GUEST_VARIABLE = "MCPYARD_FD_PASSING"
"""Tells the guest which of its descriptors to send over. guest.py can't import this name."""
_MAX_TICKET_BYTES = 32


class FdPassing:
    """A socket pair over which the guest sends connections, each labelled with the ticket of its request."""

    def __init__(self) -> None:
        self._runner_end, self.guest_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._runner_end.setblocking(False)
        self._tickets = itertools.count(1)
        self._received: dict[bytes, socket.socket] = {}

    def new_ticket(self) -> str:
        return str(next(self._tickets))

    def take(self, ticket: str) -> socket.socket:
        """Return the connection that the guest says it has sent under this ticket."""
        label = ticket.encode()
        while label not in self._received:
            self._receive()
        return self._received.pop(label)

    def close(self) -> None:
        for each in (self._runner_end, self.guest_end, *self._received.values()):
            each.close()

    def _receive(self) -> None:
        try:
            label, descriptors, _, _ = socket.recv_fds(self._runner_end, _MAX_TICKET_BYTES, 1)
        except BlockingIOError:
            raise ConnectionError("the sandbox passed no connection") from None
        if not descriptors:
            raise ConnectionError("the runner has no file descriptor left for a connection")
        self._received[label] = socket.socket(fileno=descriptors[0])
