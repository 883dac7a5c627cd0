"""A sandbox's only ways out: the allowed hosts, reached by the runner on its behalf.

A port of the runner's loopback appears at the same port inside. Other hosts go through an HTTP proxy.
"""

import asyncio
import re
from collections.abc import Callable
from urllib.parse import urlsplit

from mcpyard.gateway.wire import ARRIVAL_SECONDS
from mcpyard.grants import LOOPBACK, Address
from mcpyard.runner.sandboxes.tunnel import Channel, splice
from mcpyard.waiting import within

CONNECT_SECONDS = 30.0
MAX_CONNECTIONS = 128
"""For each sandbox, so that an agent can't use up the runner's file descriptors."""

_REQUEST_LINE = re.compile(r"([A-Z]+) ([!-~]+) (HTTP/1\.[01])")
_FOR_THE_PROXY = ("proxy-", "connection:", "host:")


def proxy_variables(port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    names = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(LOOPBACK)}
    return {**names, **{name.upper(): value for name, value in names.items()}, "NODE_USE_ENV_PROXY": "1"}


class Outbound:
    def __init__(self, allowed: set[Address], note: Callable[[str], None]) -> None:
        self._allowed, self._note = allowed, note
        self._room = asyncio.Semaphore(MAX_CONNECTIONS)

    async def forward(
        self, address: Address, channel: Channel, *, send: bytes = b"", answer: bytes = b""
    ) -> bool:
        """Join a connection from inside to its address, and say whether that could be reached."""
        async with self._room:
            try:
                reader, writer = await within(CONNECT_SECONDS, asyncio.open_connection(*address))
            except (OSError, UnicodeError) as error:
                self._note(f"Can't reach {address.host}:{address.port}: {str(error) or 'timed out'}")
                return False
            writer.write(send)
            channel.write(answer)
            await splice(channel, reader, writer)
            return True

    async def proxy(self, channel: Channel) -> None:
        try:
            head = await within(ARRIVAL_SECONDS, channel.reader.readuntil(b"\r\n\r\n"))
            address, send = _destination(head.decode("latin-1"))
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            return _refuse(channel, "400 Bad Request", "This proxy takes CONNECT and http:// requests.")
        if address not in self._allowed:
            reason = f"{address.host}:{address.port} is not allowed. Grant it with --allow-host."
            self._note(reason)
            return _refuse(channel, "403 Forbidden", reason)
        answer = b"" if send else b"HTTP/1.1 200 Connection established\r\n\r\n"
        if not await self.forward(address, channel, send=send, answer=answer):
            _refuse(channel, "502 Bad Gateway", f"{address.host}:{address.port} can't be reached.")
        return None


def _destination(head: str) -> tuple[Address, bytes]:
    """Where a request to the proxy leads, and the head to send there, which CONNECT has none of."""
    line, *fields = head.split("\r\n")[:-2]
    if not (match := _REQUEST_LINE.fullmatch(line)):
        raise ValueError(line)
    method, target, version = match.groups()
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    if not url.hostname or not (method == "CONNECT" or url.scheme == "http"):
        raise ValueError(line)
    address = Address(url.hostname.rstrip("."), url.port or 80)
    if method == "CONNECT":
        return address, b""
    # One request a connection, or a client would send its next one, for any host, to this host.
    lines = [
        f"{method} {url.path or '/'}{'?' * bool(url.query)}{url.query} {version}",
        f"Host: {url.netloc.rpartition('@')[2]}",
        *(field for field in fields if not field.lower().startswith(_FOR_THE_PROXY)),
        "Connection: close\r\n\r\n",
    ]
    return address, "\r\n".join(lines).encode("latin-1")


def _refuse(channel: Channel, status: str, reason: str) -> None:
    channel.write(f"HTTP/1.1 {status}\r\nContent-Length: {len(reason)}\r\n\r\n{reason}".encode())
