"""A sandbox's only ways out: the allowed hosts, reached by the runner on its behalf.

A port of the runner's loopback appears at the same port inside. Other hosts go through an HTTP proxy.
"""

import asyncio
import re
from collections.abc import Callable
from urllib.parse import urlsplit

from mcpyard.grants import LOOPBACK, Address
from mcpyard.runner.sandboxes.tunnel import Channel, splice
from mcpyard.waiting import within

CONNECT_SECONDS = 30.0
REQUEST_SECONDS = 10.0
"""How long the proxy waits for the head of a request."""
MAX_CONNECTIONS = 128
"""For each sandbox, so that an agent can't use up the runner's file descriptors."""

_REQUEST_LINE = re.compile(r"([A-Z]+) ([!-~]+) (HTTP/1\.[01])")
_DROPPED_HEADERS = ("proxy-", "connection:", "host:")


def proxy_variables(port: int) -> dict[str, str]:
    """Return the variables that send HTTP clients to the proxy on this port."""
    url = f"http://127.0.0.1:{port}"
    lower_case = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(LOOPBACK)}
    upper_case = {name.upper(): value for name, value in lower_case.items()}
    return {**lower_case, **upper_case, "NODE_USE_ENV_PROXY": "1"}


class Outbound:
    """Connects one sandbox to its allowed addresses, and logs each connection that it can't make."""

    def __init__(self, allowed: set[Address], log: Callable[[str], None]) -> None:
        self._allowed = allowed
        self._log = log
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)

    async def forward(
        self, address: Address, channel: Channel, *, to_server: bytes = b"", to_client: bytes = b""
    ) -> bool:
        """Join a connection from inside to an address, and return whether that could be reached.

        `to_server` and `to_client` are sent first, once the connection is made.
        """
        async with self._slots:
            try:
                reader, writer = await within(CONNECT_SECONDS, asyncio.open_connection(*address))
            except (OSError, UnicodeError) as error:
                self._log(f"Can't reach {address.host}:{address.port}: {str(error) or 'timed out'}")
                return False

            writer.write(to_server)
            channel.write(to_client)
            await splice(channel, reader, writer)
            return True

    async def proxy(self, channel: Channel) -> None:
        """Serve one connection to the HTTP proxy."""
        try:
            head = await within(REQUEST_SECONDS, channel.reader.readuntil(b"\r\n\r\n"))
            address, forwarded_head = _parse_request(head.decode("latin-1"))
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            _refuse(channel, "400 Bad Request", "This proxy takes CONNECT and http:// requests.")
            return

        if address not in self._allowed:
            reason = f"{address.host}:{address.port} is not allowed. Grant it with --allow-host."
            self._log(reason)
            _refuse(channel, "403 Forbidden", reason)
            return

        if forwarded_head is None:
            established = b"HTTP/1.1 200 Connection established\r\n\r\n"
            was_reached = await self.forward(address, channel, to_client=established)
        else:
            was_reached = await self.forward(address, channel, to_server=forwarded_head)
        if not was_reached:
            _refuse(channel, "502 Bad Gateway", f"{address.host}:{address.port} can't be reached.")


def _parse_request(head: str) -> tuple[Address, bytes | None]:
    """Return where a request to the proxy leads, and the head to send there. CONNECT has no such head."""
    request_line, *headers = head.removesuffix("\r\n\r\n").split("\r\n")
    match = _REQUEST_LINE.fullmatch(request_line)
    if not match:
        raise ValueError(request_line)
    method, target, version = match.groups()

    is_connect = method == "CONNECT"
    url = urlsplit(f"//{target}" if is_connect else target)
    is_supported = is_connect or url.scheme == "http"
    if not url.hostname or not is_supported:
        raise ValueError(request_line)

    address = Address(url.hostname.rstrip("."), url.port or 80)
    if is_connect:
        return address, None

    path = url.path or "/"
    if url.query:
        path += f"?{url.query}"
    host = url.netloc.rpartition("@")[2]
    kept_headers = [header for header in headers if not header.lower().startswith(_DROPPED_HEADERS)]
    # One request a connection, or a client would send its next one, for any host, to this host.
    lines = [f"{method} {path} {version}", f"Host: {host}", *kept_headers, "Connection: close", "", ""]
    return address, "\r\n".join(lines).encode("latin-1")


def _refuse(channel: Channel, status: str, reason: str) -> None:
    channel.write(f"HTTP/1.1 {status}\r\nContent-Length: {len(reason)}\r\n\r\n{reason}".encode())
